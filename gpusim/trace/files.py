"""Saving a trace, and opening one."""

from __future__ import annotations

from dataclasses import asdict, fields, is_dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusim.errors import Error, Frame
from gpusim.machines.parts import Memory, Shared
from gpusim.trace.archive import reading, write_archive
from gpusim.trace.header import DTYPES, Buffer, Fault, Form, Header, Note, Op
from gpusim.trace.log import MOST_BYTES, ROW, TIME, Log
from gpusim.trace.trace import Trace

KIND, VERSION = "gpusim trace", 1


def _plain(value: Any) -> Any:
    if isinstance(value, list) and value and is_dataclass(value[0]):
        return list(map(asdict, value))
    return asdict(value) if isinstance(value, Shared | Memory) else value


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _columns(name: str, records: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    """A column compresses far better than records do."""
    return {f"{name}.{column}": records[column].copy() for column in records.dtype.names or ()}


def _records(name: str, dtype: np.dtype[np.void], arrays: dict[str, Any]) -> NDArray[np.void]:
    columns = dtype.names or ()
    records = np.zeros(len(arrays[f"{name}.{columns[0]}"]), dtype)
    for column in columns:
        records[column] = arrays[f"{name}.{column}"]
    return records


def save(trace: Trace, path: str | PathLike[str]) -> None:
    logs = {"log": trace.log}
    logs |= {f"replay{b}": log for b in trace.blocks if (log := trace.replay(b)) is not None}
    arrays = _columns("times", trace.times)
    for name, log in logs.items():
        arrays |= _columns(name, log.rows) | {f"{name}.words": log.words}
    header = {each.name: _plain(getattr(trace.header, each.name)) for each in fields(Header)}
    write_archive(path, KIND, VERSION, {"header": header}, arrays)


def _header(data: dict[str, Any]) -> Header:
    rows: dict[str, Any] = {"ops": Op, "faults": Fault, "forms": Form, "notes": Note}
    made = {name: [kind(*row) for row in _frozen(data[name])] for name, kind in rows.items()}
    buffers = [Buffer(**{key: _frozen(v) for key, v in each.items()}) for each in data["buffers"]]
    stacks = [tuple(Frame(*frame) for frame in stack) for stack in data["stacks"]]
    parts = {"shared": Shared(**data["shared"]), "memory": Memory(**data["memory"])}
    tuples = {name: tuple(data[name]) for name in ("grid", "block", "stall_reasons")}
    values: dict[str, Any] = {**data, **made, **parts, **tuples}
    values.update(buffers=buffers, stacks=stacks)
    return Header(**values)


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} do not agree with the rest")


def _log(name: str, arrays: dict[str, Any], header: Header, lines: list[int]) -> Log:
    """`lines` has the number that each pc keeps."""
    log = Log(_records(name, ROW, arrays), arrays[f"{name}.words"])
    _require(
        log.words.dtype == np.uint32 and log.words.shape[1:] == (header.shared.lanes,), "words"
    )
    ends = log.rows["start"] + np.array(lines, np.int64)[log.rows["pc"]]
    _require((ends <= len(log.words)).all() and (log.rows["warp"] < header.warps).all(), "rows")
    return log


def _check(header: Header) -> None:
    stacks = [op.stack for op in header.ops] + [fault.stack for fault in header.faults]
    stacks += [note.first for note in header.notes if note.kind in ("line", "end")]
    _require(all(header.stacks[stack] for stack in stacks), "stacks")
    names = {op.dtype for op in header.ops} | {buffer.type_name for buffer in header.buffers}
    _require(names <= DTYPES.keys(), "types")
    for number, form in enumerate(header.forms):
        is_valid = form.text in DTYPES if form.kind == "value" else max((-1, *form.parts)) < number
        _require(is_valid, "variables")


def load_trace(path: str | PathLike[str]) -> Trace:
    """Open a file that `Trace.save` wrote. It needs none of the kernel's source files."""
    with reading(path, KIND, VERSION, 4 * MOST_BYTES) as (data, arrays):
        try:
            header = _header(data["header"])
        except Error as error:
            raise ValueError(error) from None
        _check(header)
        log = _log("log", arrays, header, [op.reads + op.writes for op in header.ops])
        times = _records("times", TIME, arrays)
        _require(len(times) in (0, len(log.rows)), "cycles")
        _require((times["cause"] < max(len(header.stall_reasons), 1)).all(), "stalls")
        lines = [note.kind == "watch" for note in header.notes]
        blocks = header.blocks if header.notes else []
        replays = {b: _log(f"replay{b}", arrays, header, list(map(int, lines))) for b in blocks}
        return Trace(header, log, times, (lambda _, block: replays[block]) if replays else None)
