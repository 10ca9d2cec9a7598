"""Copy, shuffle and reduce primitives, written in the kernel language."""
