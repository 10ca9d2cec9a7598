"""Machines as data: what a GPU has, read from a TOML file."""

from gpusim.machines.files import builtin_machines, load_machine
from gpusim.machines.machine import Machine, Provenance
from gpusim.machines.occupancy import Occupancy

__all__ = ["Machine", "Occupancy", "Provenance", "builtin_machines", "load_machine"]
