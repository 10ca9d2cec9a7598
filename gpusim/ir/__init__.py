"""The intermediate representation: operations, and the structured form of a kernel."""
