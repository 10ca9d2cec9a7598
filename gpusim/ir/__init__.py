"""The intermediate representation: operations, and the structured form that tracing builds."""
