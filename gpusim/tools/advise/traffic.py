"""The recorded accesses to some shared tensors, and what they would cost at other addresses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpusim.driver.job import BlockTensor
from gpusim.layout import AnyLayout, Layout, SwizzledLayout
from gpusim.tools.advise.sites import Change
from gpusim.trace.accesses import Accesses
from gpusim.trace.header import offsets_of
from gpusim.trace.log import Indices
from gpusim.trace.trace import Trace

_MOST_PATTERNS = 256  # of each kind of access; the rest are left to the simulation
_MOST_VISITS = 1 << 21  # to elements, that are compared before and after a change
_ELSEWHERE = -1


def _moves(old: AnyLayout, change: Change) -> Indices:
    """For each element's offset, its new one; negative where the new layout has no such element."""
    if change.layout is None:  # The storage is permuted, gaps and all.
        whole = Layout(int(old.cosize))
        new = change.placed(whole)
        old = SwizzledLayout(old.swizzle, 0, whole) if isinstance(old, SwizzledLayout) else whole
    else:
        new = change.placed(old)
    moves = np.full(int(old.cosize), _ELSEWHERE)
    moves[offsets_of(old).ravel()] = offsets_of(new).ravel()
    return moves


@dataclass
class _Patterns:
    """The distinct ways in which warps made one kind of access, and how often."""

    model: Accesses
    addresses: Indices  # negative in a lane that has none
    counts: Indices

    def conflicts(self, addresses: Indices) -> int:
        trial = replace(self.model, rows=np.arange(len(addresses)))
        trial.addresses, trial.active = addresses, self.addresses >= 0
        cost, ideal = trial.costs
        return int((cost - ideal) @ self.counts)


class Traffic:
    """What the blocks of a trace did to `tensors`."""

    def __init__(self, trace: Trace, tensors: Sequence[BlockTensor]) -> None:
        self.trace, self.tensors = trace, tensors
        self.ends = [t.start + int(t.layout.cosize) * t.dtype.itemsize for t in tensors]
        self.owner = np.full(max(self.ends) + 1, _ELSEWHERE)  # of each byte
        for number, (tensor, end) in enumerate(zip(tensors, self.ends, strict=True)):
            self.owner[tensor.start : end] = number
        self.batches: list[tuple[Accesses, Indices]] = []
        for batch in trace.batches(trace.select(lambda op: op.space == "shared")):
            addresses = np.minimum(batch.addresses & 0xFFFFFFFF, len(self.owner) - 1)
            if (own := batch.active & (self.owner[addresses] >= 0)).any():
                self.batches.append((batch, np.where(own, addresses, _ELSEWHERE)))
        self.widest = max((batch.op.size for batch, _ in self.batches), default=1)
        self.patterns = self._patterns()
        self.conflicts = sum(each.conflicts(each.addresses) for each in self.patterns)

    def _patterns(self) -> list[_Patterns]:
        kinds: dict[tuple[str, int], list[tuple[Accesses, Indices]]] = {}
        for batch, addresses in self.batches:
            if batch.op.counted and batch.op.kind != "atomic":
                kinds.setdefault((batch.op.name, batch.op.size), []).append((batch, addresses))
        found = []
        for batches in kinds.values():
            rows = np.concatenate([addresses for _, addresses in batches])
            whole = rows.view(f"V{rows[0].nbytes}").ravel()  # which sorts faster than by an axis
            _, first, counts = np.unique(whole, return_index=True, return_counts=True)
            every = _Patterns(batches[0][0], rows[first], counts)
            if len(first) > _MOST_PATTERNS:
                kept = np.random.default_rng(0).permutation(len(first))[:_MOST_PATTERNS]
                some = _Patterns(every.model, every.addresses[kept], counts[kept])
                every = some if some.conflicts(some.addresses) else every
            found.append(every)
        return found

    def _new_addresses(self, change: Change) -> Indices:
        """Of each byte, were every tensor to start where it does now."""
        table = np.full(len(self.owner), _ELSEWHERE)
        for tensor, end in zip(self.tensors, self.ends, strict=True):
            size, moves = tensor.dtype.itemsize, _moves(tensor.layout, change)[:, None]
            moved = tensor.start + moves * size + np.arange(size)
            table[tensor.start : end] = np.where(moves < 0, _ELSEWHERE, moved).ravel()
        return table

    def conflicts_after(self, change: Change) -> int | None:
        """None if the change would lose an element, or part or misalign a vector."""
        table, total = self._new_addresses(change), 0
        for each in self.patterns:
            size, active = each.model.op.size, each.addresses >= 0
            first = table[each.addresses]
            last = table[np.minimum(each.addresses + size - 1, len(table) - 1)]
            whole = (
                (first >= 0) & (last == first + size - 1) & (first % size == each.addresses % size)
            )
            if not whole[active].all():
                return None
            total += each.conflicts(first)
        return total

    def _visits(self, change: Change | None) -> tuple[Indices, Indices, bool]:
        """A key for each thread's n-th access to an element, and the element after any change.

        Also whether those are all the accesses, and not just the first.
        """
        table = self._new_addresses(change) if change else np.arange(len(self.owner))
        starts = np.array([tensor.start for tensor in self.tensors])
        unit = min(tensor.dtype.itemsize for tensor in self.tensors)
        log, parts = self.trace.log, [np.zeros((3, 0), np.int64)]
        every = np.sort([row for batch, _ in self.batches for row in batch.rows.tolist()])
        most = _MOST_VISITS // (log.width * -(-self.widest // unit))
        end = every[most] if most < len(every) else len(self.trace)
        for batch, addresses in self.batches:
            at, lanes = np.nonzero((addresses >= 0) & (batch.rows < end)[:, None])
            rows = batch.rows[at]
            block = np.searchsorted(self.trace.blocks, log.rows["block"][rows])
            thread = (block << 16) + log.rows["warp"][rows] * log.width + lanes
            old = addresses[at, lanes][:, None] + np.arange(0, batch.op.size, unit)
            owner = self.owner[old]
            element = (owner << 32 | table[old] - starts[owner]) << 1 | batch.op.stores
            columns = np.broadcast_arrays(rows[:, None], thread[:, None], element)
            parts.append(np.stack(columns).reshape(3, -1))
        visits = np.concatenate(parts, axis=1)
        _, threads, elements = visits[:, np.lexsort(visits[:2])]
        keys = threads << 32 | np.arange(len(threads)) - np.searchsorted(threads, threads)
        return keys, elements, self.trace.header.complete and most >= len(every)

    def becomes(self, after: Traffic, change: Change) -> bool:
        """Whether each thread then visits the same elements in order, where they now lie."""
        if len(self.tensors) != len(after.tensors):
            return False
        keys, expected, is_whole = self._visits(change)
        new_keys, found, is_whole_after = after._visits(None)
        if is_whole and is_whole_after:
            return np.array_equal(keys, new_keys) and np.array_equal(expected, found)
        _, ours, theirs = np.intersect1d(keys, new_keys, assume_unique=True, return_indices=True)
        return np.array_equal(expected[ours], found[theirs])
