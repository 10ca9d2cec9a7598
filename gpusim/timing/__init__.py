"""The cycle-level timing model. It consumes events and never changes a value."""
