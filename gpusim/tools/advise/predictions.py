"""Advice for CUDA C++, PTX and numba.cuda, whose source cannot be changed and simulated here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gpusim.driver.job import BlockTensor
from gpusim.layout import Layout
from gpusim.tools.advise import candidates
from gpusim.tools.advise.sites import Change, Declared
from gpusim.tools.advise.traffic import Traffic
from gpusim.trace.trace import Trace


def _in_words(change: Change) -> str:
    if not (swizzle := change.swizzle):
        return change.words
    mask = (1 << swizzle.bits) - 1 << swizzle.base
    return f"element i kept at i ^ ((i >> {swizzle.shift}) & {mask})"


def predictions(trace: Trace, tensors: Iterable[BlockTensor]) -> Iterator[str]:
    """For each conflicted array, its best padding and swizzle on the recorded addresses."""
    for tensor in (each for each in tensors if each.space == "shared"):
        assert isinstance(tensor.layout, Layout)
        if not (traffic := Traffic(trace, [tensor])).conflicts:
            continue
        kinds, _ = candidates.ranked(
            [Declared(tensor, tensor.layout)], traffic, trace.header.shared.banks
        )
        best = [changes[0] for changes in kinds if changes]
        cures = [f"{traffic.conflicts_after(c):,} with {_in_words(c)}" for c in best]
        yield (
            f"{tensor.name} has {traffic.conflicts:,} conflicts in the recorded blocks, and would "
            f"have {', or '.join(cures) or 'no fewer with any padding or swizzle'}."
        )
