"""A cycle-level GPU simulator and reference model."""
