"""Running a program: its memory, the loop that drives the engine, and what comes of it."""
