"""What the stepper shows, as styled text. Nothing of the user's is read as markup or obeyed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rich.text import Text

from gpusim.cli.stepper.cursor import Cursor
from gpusim.cli.stepper.expressions import Names
from gpusim.driver.job import coordinates
from gpusim.errors import Frame, printable
from gpusim.ir.nodes import Dim3
from gpusim.trace.accesses import BANK_BYTES, Access, buffer_at, name_lanes
from gpusim.trace.memory import SHARED_START
from gpusim.trace.variables import UNSET, Fields, short, show

CURRENT, GOOD, BAD, QUIET = "bold reverse", "#56B4E9", "bold #E69F00", "dim"
_CELL = 9  # columns for a number
_MOST_PARTS = 64  # rows for one variable


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text).expandtabs(4), style, no_wrap=True, overflow="ellipsis")


def stacked(lines: list[Text]) -> Text:
    return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)


def _position(index: int, extents: Dim3) -> str:
    axes = 3 if extents[2] > 1 else 2 if extents[1] > 1 else 0
    return f"{index} {coordinates(index, extents)[:axes]}" if axes else str(index)


def who(cursor: Cursor) -> str:
    history, header = cursor.history, cursor.trace.header
    return (
        f"block {_position(history.block, header.grid)}, "
        f"thread {_position(history.thread, header.block)}: "
        f"warp {history.warp}, lane {history.lane}"
    )


def place(frame: Frame) -> str:
    return f"{frame.file}({frame.line}){frame.function}()"


def instruction(cursor: Cursor) -> str:
    step = cursor.instruction
    if step is None:
        return "no instruction is left"
    action = step.of_lane(cursor.history.lane).action
    cycle = "" if step.cycle is None else f"; cycle {step.cycle:,}"
    wait = f", after {step.stalled:,} for {step.stall}" if step.stall else ""
    text = (
        action if action.startswith(step.instruction.text) else f"{step.instruction.text}: {action}"
    )
    return f"{text}{' FAULTS' * step.faulted}{cycle}{wait}"


def source(
    cursor: Cursor, frame: Frame, first: int, count: int, breaks: Collection[Any], picked: int = 0
) -> Text:
    lines, shown = cursor.trace.header.sources.get(frame.file, []), []
    if not lines:
        return plain(f"the source of {Path(frame.file).name} was not available", QUIET)
    for number in range(max(first, 1), min(max(first, 1) + count, len(lines) + 1)):
        is_current = number == frame.line
        line = plain(f"{number:4}", "underline bold" if number == picked else QUIET)
        line = Text.assemble(line, (" B" if (frame.file, number) in breaks else "  ", BAD))
        line += plain(f"{'->' if is_current else '  '} {lines[number - 1]}", CURRENT * is_current)
        shown.append(line)
    return stacked(shown)


def mask(cursor: Cursor) -> Text:
    active, text = cursor.mask, Text(no_wrap=True, overflow="ellipsis")
    for lane, is_on in enumerate(active):
        style = CURRENT if lane == cursor.history.lane else GOOD if is_on else QUIET
        text.append(" " * (lane % 8 == 0 < lane)).append("1" if is_on else ".", style)
    return text.append(
        f"  {active.sum()} of {len(active)} lanes: {name_lanes(np.flatnonzero(active))}"
    )


def last_accesses(cursor: Cursor) -> list[Text]:
    """The last, after the one before it if both are of one line."""
    last, history, lines = cursor.last_access, cursor.history, []
    if last is None:
        return [plain("no access yet", QUIET)]
    before = history.access_before(history.rows.searchsorted(last.index))
    for step in [history[int(before)].step, last] if before >= 0 else [last]:
        if (access := step.access) and step.frame == last.frame:
            own = step.of_lane(history.lane).action
            what = own if access.active[history.lane] else f"{access.kind} by other lanes"
            wastes = access.space != "local" and access.cost > access.ideal
            lines.append(
                plain(f"line {step.line}, {what}: {access.verdict}", BAD if wastes else GOOD)
            )
    return lines


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Fields):
        for key, item in vars(value).items():
            yield from _parts(f"{name}.{key}", item)
    elif isinstance(value, list | tuple) and _varies(value):
        for index, item in enumerate(value):
            yield from _parts(f"{name}[{index}]", item)
    else:
        yield name, value


def _varies(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_varies, value))
    return isinstance(value, np.generic | Fields) or value == UNSET


def _window(centre: int, count: int, total: int) -> range:
    count = max(min(count, total), 1)
    first = min(max(centre - count // 2, 0), total - count)
    return range(first, first + count)


def variables(cursor: Cursor, up: int, width: int) -> Text:
    """A row for each number that differs at run time, across the lanes that fit; then the rest."""
    if not cursor.trace.has_variables:
        return plain("this kernel has no variables; step by instruction to see its values", QUIET)

    def parts(scope: Mapping[str, Any]) -> dict[str, Any]:
        each = ([*_parts(name, scope[name])][:_MOST_PARTS] for name in scope)
        return dict(part for group in each for part in group)

    own, active = parts(Names(cursor, up).listed()), cursor.mask
    varying = [name for name, value in own.items() if _varies(value)]
    indent = min(max(map(len, ["lane", *varying])), 24)
    lanes = _window(cursor.history.lane, (width - indent) // _CELL, len(active))
    columns = [parts(Names(cursor, up, lane).listed()) for lane in lanes]
    styles = [CURRENT if n == cursor.history.lane else "" if active[n] else QUIET for n in lanes]

    def row(name: str, cells: list[Any], style: str) -> Text:
        line = Text.assemble(
            plain((name if len(name) <= indent else f"~{name[1 - indent :]}").ljust(indent), style)
        )
        for cell, look in zip(cells, styles, strict=True):
            line.append(" ").append(plain(short(cell, _CELL - 1).rjust(_CELL - 1), look))
        return line

    lines = [row("lane", list(lanes), "bold")] * bool(varying)
    lines += [row(name, [column[name] for column in columns], GOOD) for name in varying]
    fixed = (f"{name} = {show(value)}" for name, value in own.items() if name not in varying)
    return stacked(lines + list(map(plain, fixed)))


def _last_shared(cursor: Cursor) -> Access | None:
    step = cursor.last_access
    if step is None:
        return None
    earlier = cursor.history.shared_rows
    at = earlier.searchsorted(step.index, "right")
    return cursor.trace[int(earlier[at - 1])].access if at else None


def _word(cursor: Cursor, data: Any, word: int) -> str:
    """Its first element."""
    buffer = buffer_at(cursor.trace.header, SHARED_START + BANK_BYTES * word)
    size = buffer.dtype.itemsize if buffer else BANK_BYTES
    raw = data[BANK_BYTES * word :][:size]
    if buffer is None or len(raw) < size or BANK_BYTES * word % size:
        return ""
    return "." if (raw < 0).any() else short(raw.astype(np.uint8).view(buffer.dtype)[0], 6)


def banks(cursor: Cursor, width: int, height: int) -> Text:
    """Shared memory with a column for each bank, around the words of the last shared access."""
    trace, lane = cursor.trace, cursor.history.lane
    data, count = (
        trace.shared_memory(cursor.history.block).bytes(cursor.row),
        trace.header.shared.banks,
    )
    if not len(data):
        return plain("this kernel has no shared memory", QUIET)
    looks: dict[int, str] = {}
    depths, access, centre = np.zeros(count, np.int64), _last_shared(cursor), 0
    if access and access.lanes:
        np.maximum.at(depths, access.banks, access.turns + 1)
        for word in access.words[access.active].ravel().tolist():
            looks[word] = BAD if depths[word % count] > 1 else GOOD
        centre = int(access.words[lane if access.active[lane] else access.lanes[0], 0])
        looks[centre] += " reverse" * bool(access.active[lane])
    indent = 14
    columns = _window(centre % count, (width - indent) // 7, count)
    lines = [plain("bank".ljust(indent) + "".join(f"{bank:7}" for bank in columns), "bold")]
    lines.append(Text("turns".ljust(indent)))
    for bank in columns:
        lines[-1].append(f"{depths[bank] or '':>7}", BAD if depths[bank] > 1 else GOOD)
    for row in _window(centre // count, height - 2, -(-len(data) // (BANK_BYTES * count))):
        start = SHARED_START + BANK_BYTES * (row * count + columns[0])
        buffer = buffer_at(trace.header, start)
        label = buffer.label(start) if buffer and buffer.index_of(start) else ""
        lines.append(Text.assemble(plain(label[-indent:].ljust(indent), QUIET)))
        for word in (row * count + bank for bank in columns):
            lines[-1].append(" ").append(_word(cursor, data, word).rjust(6), looks.get(word, ""))
    return stacked(lines)
