"""`gpusim step`: one set of commands, behind a full screen or a prompt."""
