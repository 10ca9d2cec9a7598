"""Launching a kernel, and what a launch returns."""
