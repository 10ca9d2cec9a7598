"""Tools that work on whole launches."""
