"""The compiled interpreter: it computes values, counts accesses and emits events."""
