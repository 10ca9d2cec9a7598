"""Entries for the warp and block collectives. Each block works through the rows of its batch."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

import gpusim as gs
from primitives import collective
from primitives.catalog.registry import Case, entry, require, sample

BATCH = 4
_OPERATORS: dict[str, tuple[Any, np.ufunc]] = {
    "add": (operator.add, np.add),
    "max": (max, np.maximum),
    "min": (min, np.minimum),
}


@gs.kernel
def each_row(x: gs.Tensor, y: gs.Tensor, primitive: Any, *options: gs.Const) -> None:
    block, t = gs.block_idx.x, gs.thread_idx.x
    for row in gs.loop(BATCH):
        y[block, row, t] = primitive(x[block, row, t], *options)


def _operator(name: str) -> tuple[Any, np.ufunc]:
    require(name in _OPERATORS, f"op is one of {', '.join(_OPERATORS)}, not {name!r}")
    return _OPERATORS[name]


def _rows(blocks: int, threads: int, dtype: Any, group: int, reference: Any, *call: Any) -> Case:
    """`reference` maps each `group` of a row, along the last axis, to what its threads get."""
    x = sample((blocks, BATCH, threads), dtype)
    groups = np.split(x, range(group, threads, group), axis=-1)
    expected = np.concatenate([np.broadcast_to(reference(g), g.shape) for g in groups], axis=-1)
    y = np.zeros_like(x)
    return Case(each_row, blocks, threads, (x, y, *call), [(y, expected)])


def _reduction(blocks: int, threads: int, dtype: Any, group: int, op: str, primitive: Any) -> Case:
    ours, numpys = _operator(op)
    require(op != "add" or dtype.itemsize >= 4, f"a sum needs 4 or 8 bytes, not {dtype}")

    def reference(part: Any) -> Any:
        return numpys.reduce(part, axis=-1, keepdims=True)

    return _rows(blocks, threads, dtype, group, reference, primitive, ours)


def _scan(
    blocks: int, threads: int, dtype: Any, group: int, exclusive: bool, primitive: Any
) -> Case:
    require(dtype.itemsize >= 4, f"a sum needs 4 or 8 bytes, not {dtype}")
    return _rows(blocks, threads, dtype, group, lambda p: p.cumsum(-1) - p * exclusive, primitive)


@entry(
    {"blocks": 2, "threads": 70, "op": "max", "dtype": "float16"}, {"blocks": 1, "dtype": "int64"}
)
def warp_reduce(
    machine: gs.Machine,
    *,
    blocks: int = 256,
    threads: int = 256,
    op: str = "add",
    dtype: Any = "float32",
) -> Case:
    """Reduces each warp's values by shuffles; `op` is add, max or min."""
    return _reduction(blocks, threads, dtype, machine.warp_size, op, collective.warp_reduce)


@entry(
    {"blocks": 2, "op": "min", "dtype": "bfloat16"},
    {"blocks": 1, "dtype": "float64"},
    instruction_set="amd",
)
def dpp_reduce(
    machine: gs.Machine,
    *,
    blocks: int = 256,
    threads: int = 256,
    op: str = "add",
    dtype: Any = "float32",
) -> Case:
    """Reduces each wave's values by DPP row shifts and broadcasts."""
    return _reduction(blocks, threads, dtype, machine.warp_size, op, collective.dpp_reduce)


@entry({"blocks": 2, "threads": 200, "op": "max", "dtype": "int8"}, {"blocks": 1, "threads": 1024})
def block_reduce(
    machine: gs.Machine,
    *,
    blocks: int = 256,
    threads: int = 256,
    op: str = "add",
    dtype: Any = "float32",
) -> Case:
    """Reduces each block's values, within warps and then across them."""
    return _reduction(blocks, threads, dtype, threads, op, collective.block_reduce)


@entry({"blocks": 2, "threads": 70, "exclusive": True}, {"blocks": 1, "dtype": "float64"})
def warp_scan(
    machine: gs.Machine,
    *,
    blocks: int = 256,
    threads: int = 256,
    exclusive: bool = False,
    dtype: Any = "int32",
) -> Case:
    """Prefix sums within each warp."""
    primitive = collective.warp_exclusive_scan if exclusive else collective.warp_scan
    return _scan(blocks, threads, dtype, machine.warp_size, exclusive, primitive)


@entry({"blocks": 2, "threads": 200, "exclusive": True}, {"blocks": 1, "dtype": "float32"})
def block_scan(
    machine: gs.Machine,
    *,
    blocks: int = 256,
    threads: int = 256,
    exclusive: bool = False,
    dtype: Any = "int32",
) -> Case:
    """Prefix sums within each block."""
    primitive = collective.block_exclusive_scan if exclusive else collective.block_scan
    return _scan(blocks, threads, dtype, threads, exclusive, primitive)


@entry({"blocks": 2, "lane": 31, "dtype": "uint64"})
def warp_broadcast(
    machine: gs.Machine, *, blocks: int = 256, lane: int = 0, dtype: Any = "float32"
) -> Case:
    """Gives each warp the value of one of its lanes."""
    require(lane < machine.warp_size, f"lane must be below {machine.warp_size}, not {lane}")
    call = (collective.warp_broadcast, lane)
    return _rows(blocks, 256, dtype, machine.warp_size, lambda part: part[..., [lane]], *call)


@entry({"blocks": 2, "threads": 200, "thread": 199, "dtype": "float16"})
def block_broadcast(
    machine: gs.Machine,
    *,
    blocks: int = 256,
    threads: int = 256,
    thread: int = 0,
    dtype: Any = "float32",
) -> Case:
    """Gives each block the value of one of its threads."""
    require(thread < threads, f"thread must be below {threads}, not {thread}")
    call = (collective.block_broadcast, thread)
    return _rows(blocks, threads, dtype, threads, lambda part: part[..., [thread]], *call)


@gs.kernel
def find_largest(x: gs.Tensor, where: gs.Tensor) -> None:
    row, t = gs.block_idx.x, gs.thread_idx.x
    first = t % x.shape[1]
    best = collective.Indexed(x[row, first], first)
    for column in range(t + gs.block_dim.x, x.shape[1], gs.block_dim.x):
        best = collective.argmax(best, (x[row, column], column))
    best = collective.block_reduce(best, collective.argmax)
    if t == 0:
        where[row] = best.index


@entry(
    {"rows": 3, "columns": 77, "dtype": "float16"}, {"rows": 2, "columns": 1001, "dtype": "int8"}
)
def row_argmax(
    machine: gs.Machine, *, rows: int = 256, columns: int = 1000, dtype: Any = "float32"
) -> Case:
    """Finds the first largest element of each row."""
    x, where = sample((rows, columns), dtype), np.full(rows, -1, np.int32)
    return Case(find_largest, rows, 256, (x, where), [(where, x.argmax(axis=1))])


@gs.kernel
def find_moments(x: gs.Tensor, mean: gs.Tensor, variance: gs.Tensor) -> None:
    row, t = gs.block_idx.x, gs.thread_idx.x
    moments = collective.Welford.empty()
    for column in range(t, x.shape[1], gs.block_dim.x):
        moments = moments.add(x[row, column])
    moments = collective.block_reduce(moments, collective.Welford.merge)
    if t == 0:
        mean[row], variance[row] = moments.mean, moments.variance


@entry({"rows": 3, "columns": 77}, {"rows": 2, "columns": 1001})
def row_welford(machine: gs.Machine, *, rows: int = 256, columns: int = 1000) -> Case:
    """The mean and variance of each row, in one pass by Welford's method."""
    x = sample((rows, columns), np.float32) + 10_000
    mean, variance = np.zeros(rows, np.float32), np.zeros(rows, np.float32)
    expected = [
        (mean, x.mean(axis=1, dtype=np.float64)),
        (variance, x.var(axis=1, dtype=np.float64)),
    ]
    return Case(find_moments, rows, 256, (x, mean, variance), expected, tolerance=1e-4)
