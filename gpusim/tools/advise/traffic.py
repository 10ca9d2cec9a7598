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

    def footprint(self, change: Change | None = None) -> Indices:
        """Which thread read or wrote which element, in no order; or would, after a change."""
        table = self._new_addresses(change) if change else np.arange(len(self.owner))
        starts = np.array([tensor.start for tensor in self.tensors])
        unit = min(tensor.dtype.itemsize for tensor in self.tensors)
        log, marks = self.trace.log, [np.zeros(0, np.int64)]
        for batch, addresses in self.batches:
            rows, lanes = np.nonzero(addresses >= 0)
            made = log.rows[batch.rows[rows]]
            block = np.searchsorted(self.trace.blocks, made["block"])
            thread = (block << 11) + made["warp"] * log.width + lanes
            old = addresses[rows, lanes][:, None] + np.arange(0, batch.op.size, unit)
            owner = self.owner[old]
            place = owner << 22 | table[old] - starts[owner]
            marks.append(((thread[:, None] << 1 | batch.op.stores) << 34 | place).ravel())
        return np.unique(np.concatenate(marks))
