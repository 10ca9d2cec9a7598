"""`gpusim list` and `gpusim machines`."""

from __future__ import annotations

import textwrap

from gpusim.cli.output import print_json
from gpusim.errors import printable
from gpusim.machines import Machine, builtin_machines, load_machine


def print_entries(as_json: bool) -> None:
    from primitives import catalog

    entries = catalog.ENTRIES.values()
    if as_json:
        keys = ("name", "summary", "parameters", "instruction_set")
        print_json([{key: getattr(entry, key) for key in keys} for entry in entries])
        return
    for entry in entries:
        vendor = f"  ({entry.instruction_set} only)" if entry.instruction_set else ""
        settings = " ".join(f"{name}={value}" for name, value in entry.parameters.items())
        print(f"{entry.name}  {settings}{vendor}\n    {entry.summary}")


def _summary(machine: Machine) -> str:
    return (
        f"{machine.name}  {machine.description}\n    {machine.warp_size} lanes, "
        f"{machine.multiprocessors} multiprocessors at {machine.clock_mhz:g} MHz, "
        f"{machine.shared.banks} banks, {machine.memory.sector_bytes}-byte sectors, "
        f"{machine.limits.shared_bytes_per_block:,} shared bytes a block\n"
        + textwrap.fill(machine.timing_note, 100, initial_indent="    ", subsequent_indent="    ")
    )


def print_machines(name: str | None) -> None:
    """One that is named comes with the source of each figure."""
    for machine in [load_machine(name)] if name else builtin_machines():
        print(printable(_summary(machine)))
        for key, status, source in machine.provenance if name else ():
            print(printable(f"  {key:<40}{status:<12}{source}"))
