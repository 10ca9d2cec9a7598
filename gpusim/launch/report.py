"""A run in plain words, with a table by source line."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from gpusim.driver.counters import Counters, Line
from gpusim.errors import printable
from gpusim.trace.header import spelt

if TYPE_CHECKING:
    from gpusim.launch.run import Run
    from gpusim.machines import Machine
    from gpusim.timing.result import Timing

_WIDTH = 100
_SOURCE_WIDTH = 60

_COLUMNS: dict[str, Callable[[Counters], int]] = {
    "instructions": lambda c: c.instructions,
    "requests": lambda c: sum(
        c.total(space, "requests") for space in ("global", "shared", "local")
    ),
    "sectors": lambda c: c.total("global", "sectors"),
    "ideal": lambda c: c.total("global", "ideal_sectors"),
    "wavefronts": lambda c: c.total("shared", "wavefronts"),
    "ideal ": lambda c: c.total("shared", "ideal_wavefronts"),
    "conflicts": lambda c: c.bank_conflicts,
}


def _name(run: Run, line: Line) -> str:
    several_files = len({place.file for place in run.lines}) > 1
    return f"{Path(line.file).name}:{line.line}" if several_files else str(line.line)


def _stalled(line: Line) -> int:
    return sum(line.stalls.values())


def _excess(run: Run, line: Line) -> list[tuple[float, str]]:
    """Each kind of waste on a line: the cycles that it holds a multiprocessor, and its words."""
    machine, found = run.machine, []
    for space, unit, each in (
        ("shared", "wavefronts", 1.0),
        ("global", "sectors", machine.memory.sector_bytes / machine.l1.port_bytes_per_cycle),
    ):
        cost, ideal = line.total(space, unit), line.total(space, f"ideal_{unit}")
        if cost <= ideal:
            continue
        cause = (
            "Its lanes use only part of each sector: make the fastest index follow the lane, "
            "or move a lane's adjacent elements as one vector."
        )
        if cost < 1.5 * ideal:
            cause = "Its rows start inside a sector: align the array and pad its rows."
        if space == "shared":
            cause = "Its lanes meet in the same banks: pad or swizzle; see `gpusim advise`."
            if not line.bank_conflicts:
                cause = "Its atomics take turns: reduce within the warp first."
        words = f"{cost:,} {space}-memory {unit} where {ideal:,} would do ({cost / ideal:.3g}x)"
        found.append(((cost - ideal) * each, f"{words}. {cause}"))
    return found


def worst_line(run: Run) -> str:
    """Which line wastes the most, and how."""
    lines = list(run.lines.values())
    wastes = [(cycles, words, line) for line in lines for cycles, words in _excess(run, line)]
    if wastes:
        _, words, line = max(wastes, key=lambda waste: waste[0])
        return f"Line {_name(run, line)} wastes the most: {words}"
    verdict = "No line wastes a sector or a wavefront."
    if not any(map(_stalled, lines)):
        return verdict
    line = max(lines, key=_stalled)
    reason = max(line.stalls, key=lambda reason: line.stalls[reason])
    return f"{verdict} Warps wait longest because of line {_name(run, line)} ({reason})."


def _clipped(source: str) -> str:
    return source if len(source) <= _SOURCE_WIDTH else f"{source[: _SOURCE_WIDTH - 3]}..."


def _table(run: Run) -> list[str]:
    lines = [line for line in run.lines.values() if line.instructions]
    columns = {name: count for name, count in _COLUMNS.items() if count(run.counters)}
    if "wavefronts" in columns:
        columns["conflicts"] = _COLUMNS["conflicts"]
    stalled = sum(map(_stalled, lines))

    def row(label: str, counters: Counters, stalls: str) -> list[str]:
        figures = [f"{count(counters):,}" if count(counters) else "-" for count in columns.values()]
        return [label, *figures, *[stalls] * bool(stalled)]

    def share(line: Line) -> str:
        return f"{_stalled(line) / stalled:.0%}" if _stalled(line) else "-"

    cells = [["line", *map(str.strip, columns), *["stalls"] * bool(stalled)]]
    cells += [row(_name(run, line), line, share(line)) for line in lines]
    cells.append(row("total", run.counters, ""))
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    texts = (_clipped(line.text) for line in lines)
    return [
        "  ".join([*map(str.rjust, figures, widths), source]).rstrip()
        for figures, source in zip(cells, ["source", *texts, ""], strict=True)
    ]


def _count(number: int, thing: str) -> str:
    return f"{thing}{'s' * (number != 1)}"


def _memory(timing: Timing, machine: Machine) -> list[str]:
    """Bandwidth over the time after the launch cost, and hit rates if anything was read."""
    read, written = timing.dram_read_bytes, timing.dram_write_bytes
    if not read + written:
        return []
    rate = (read + written) / (timing.cycles - timing.launch_cycles)
    peak, to_gb_per_s = machine.dram.bytes_per_cycle, machine.clock_mhz / 1000
    return [
        f"DRAM: {read:,} bytes read and {written:,} written, at {rate * to_gb_per_s:,.0f} GB/s of "
        f"a peak {peak * to_gb_per_s:,.0f} ({rate / peak:.0%}). Loads hit L1 for "
        f"{timing.l1_hit_rate:.0%} of their sectors, "
        f"and L2 for {timing.l2_hit_rate:.0%} of the rest."
    ]


def _time(run: Run) -> list[str]:
    timing, machine = run.timing, run.machine
    if timing is None:
        return []
    sentences = [
        f"{timing.cycles:,} cycles ({timing.cycles / machine.clock_mhz:,.1f} us at "
        f"{machine.clock_mhz:g} MHz), {timing.launch_cycles:,} of them the cost of a launch.",
        timing.bound,
    ]
    sentences += _memory(timing, machine)
    totals = {reason: int(cycles.sum()) for reason, cycles in timing.stalls.items()}
    if everything := sum(totals.values()):
        ranked = sorted(totals.items(), key=lambda item: -item[1])
        shares = [f"{reason} {n / everything:.0%}" for reason, n in ranked if n >= everything / 100]
        sentences.append(f"Stalls: {', '.join(shares)}.")
    return sentences


def _occupancy(run: Run) -> str:
    occupancy, blocks = run.occupancy, run.occupancy.blocks_per_multiprocessor
    spills = ""
    if occupancy.spills:
        spills = (
            f" It needs {run.program.registers} registers, so a GPU would spill; "
            "the cycles leave that out."
        )
    return (
        f"Occupancy {occupancy.fraction:.0%}: {blocks} {_count(blocks, 'block')} on each "
        f"multiprocessor, limited by {occupancy.limiter} ({occupancy.registers} registers a "
        f"thread, {run.program.shared_bytes:,} shared bytes a block).{spills}"
    )


def text(run: Run) -> str:
    title = (
        f"{run.name} on {run.machine.name}: {spelt(run.grid)} "
        f"{_count(math.prod(run.grid), 'block')} of {spelt(run.block)} "
        f"{_count(math.prod(run.block), 'thread')}"
    )
    time = _time(run)
    before = [*time[:2], worst_line(run)]
    after = [*time[2:], _occupancy(run), *[run.machine.timing_note] * bool(time)]
    paragraphs = [
        [title, *(line for sentence in before for line in textwrap.wrap(sentence, _WIDTH))],
        _table(run),
        [line for sentence in after for line in textwrap.wrap(sentence, _WIDTH)],
    ]
    return "\n\n".join("\n".join(map(printable, paragraph)) for paragraph in paragraphs)
