"""The kernel language: Python that is run, on stand-ins for run-time values, to write the IR."""

# The modules that `Scalar` and its operators need import each other; this is the way in.
import gpusim.lang.scalar  # noqa: F401
