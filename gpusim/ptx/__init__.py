"""The PTX front end: from text to the same IR that the kernel language gives."""
