"""The paddings and swizzles that are worth trying on a shared tensor, the most promising first."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpusim.layout import AnyLayout, Layout, Swizzle, SwizzledLayout
from gpusim.layout.nested import unflatten
from gpusim.tools.advise.sites import Change, Declared
from gpusim.tools.advise.traffic import Traffic
from gpusim.trace.accesses import BANK_BYTES


def _plain(layout: AnyLayout) -> Layout:
    return layout.layout if isinstance(layout, SwizzledLayout) else layout


def _paddings(layout: Layout, step: int, span: int) -> Iterator[Change]:
    """A gap after each row, for every stride that all larger ones are multiples of."""
    leaves = [(int(extent), int(stride)) for extent, stride in layout.leaves]
    for row in sorted({stride for extent, stride in leaves if extent > 1 and stride > 1}):
        inner = sum((extent - 1) * stride for extent, stride in leaves if stride < row)
        if inner >= row or any(stride > row and stride % row for _, stride in leaves):
            continue
        for pad in range(step, span, step):
            strides = (stride + stride // row * pad for _, stride in leaves)
            padded = Layout(layout.shape, unflatten(strides, layout.shape))
            yield Change(f"rows of {row} elements padded by {pad}", padded)


def _swizzles(step: int, span: int, size: int) -> Iterator[Swizzle]:
    """Those that keep `step` elements together, and change the bank by higher bits."""
    banks, top = span.bit_length() - 1, (size - 1).bit_length()
    for bits in range(1, banks + 1):
        for base in range(step.bit_length() - 1, banks - bits + 1):
            for source in range(max(base + bits, banks - bits + 1), top - bits + 1):
                yield Swizzle(bits, base, source - base)


def _kinds(family: Sequence[Declared], widest: int, banks: int) -> list[list[Change]]:
    itemsize = min(each.tensor.dtype.itemsize for each in family)
    vector, span = max(widest // itemsize, 1), max(banks * BANK_BYTES // itemsize, 1)
    step = max(vector, BANK_BYTES // itemsize)
    size = max(int(each.tensor.layout.cosize) for each in family)
    swizzles = list(_swizzles(step, span, size))
    written = family[0].written
    alike = all(each.written == written for each in family)  # else no one layout suits them all
    kinds = [list(_paddings(_plain(written), vector, span))] if alike else []
    if all(isinstance(each.written, Layout) for each in family):
        kinds.append([Change(str(swizzle), swizzle=swizzle) for swizzle in swizzles])
    elif alike and isinstance(written, SwizzledLayout):
        layouts = (SwizzledLayout(swizzle, written.offset, written.layout) for swizzle in swizzles)
        kinds.append([Change(f"{new.swizzle} for {written.swizzle}", new) for new in layouts])
    if alike and isinstance(family[0].tensor.layout, SwizzledLayout):
        kinds[0].insert(0, Change("no swizzle", _plain(written)))
    return kinds


def ranked(
    family: Sequence[Declared], traffic: Traffic, banks: int
) -> tuple[list[list[Change]], int]:
    """The paddings and the swizzles that lower the recorded conflicts, and how many were tried."""
    kinds, found = _kinds(family, traffic.widest, banks), []
    for changes in kinds:
        scored: list[tuple[int, int, int, Change]] = []
        for change in changes:
            conflicts = traffic.conflicts_after(change)
            if conflicts is not None and conflicts < traffic.conflicts:
                size = sum(int(change.placed(each.tensor.layout).cosize) for each in family)
                scored.append((conflicts, size, len(scored), change))
        found.append([change for *_, change in sorted(scored)])
    return found, sum(map(len, kinds))
