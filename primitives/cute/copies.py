"""CuTe's copies. Each runs in one thread and never synchronises.

Threads cooperate by each copying its own part: see `local_partition` and `make_tiled_copy`.
Elements are visited by linear index, leftmost mode fastest.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import gpusim as gs
from gpusim.errors import CompileError
from gpusim.layout import AnyLayout, Layout, is_static
from gpusim.layout.integers import Integer
from gpusim.layout.nested import Nested, show
from primitives.cute.algebra import complement, composition
from primitives.cute.atoms import CopyAtom
from primitives.cute.memo import remembered
from primitives.cute.modes import join, relayout, unswizzled
from primitives.cute.operations import Operation, UniversalCopy, converted
from primitives.cute.predicates import InBounds, read_flags
from primitives.cute.tensors import require_tensors, trips
from primitives.cute.tiled_copy import TiledCopy
from primitives.cute.vectors import common_vector

WIDEST_BITS = 128


def copy(*arguments: Any) -> None:
    """`copy(src, dst)` or `copy(atom, src, dst)`: `dst.linear[i] = src.linear[i]` for every `i`.

    Without an atom it uses the widest vector that both layouts are made of. The tensors must start
    on a multiple of that width. With an atom or a tiled copy, see `copy_if`.
    """
    atom, (src, dst) = _split_atom(arguments, "copy([atom,] src, dst)", 2)
    if atom is not None and isinstance(atom.op, Operation):
        _copy_by_atom(atom, atom.op, True, src, dst, zero_fill=False)
        return
    _require_one_size(src, dst)
    if _keeps_bits(src, dst) and is_static((unswizzled(src), unswizzled(dst))):
        length = WIDEST_BITS // (8 * src.dtype.itemsize)
        while length > 1:
            if vector := common_vector(src.layout, dst.layout, length):
                _copy_vectors(vector, src, dst)
                return
            length //= 2
    _copy_elements(True, src, dst, zero_fill=False)


def copy_if(*arguments: Any, zero_fill: bool = False) -> None:
    """`copy_if(pred, src, dst)` or `copy_if(atom, pred, src, dst)`: copy where `pred` is true.

    Without an atom there is a flag for each element, and nothing is vectorised. With one, the
    first mode holds the values of one or more atoms, and there is a flag for each place in the
    other modes. What is skipped is neither read nor written, or with `zero_fill` set to zero.

    `pred` is a tensor, a list, a function of the linear index, `in_bounds(...)` or a single flag.
    """
    atom, (pred, src, dst) = _split_atom(arguments, "copy_if([atom,] pred, src, dst)", 3)
    if atom is None:
        _require_one_size(src, dst)
        _copy_elements(pred, src, dst, zero_fill)
    elif isinstance(atom.op, Operation):
        _copy_by_atom(atom, atom.op, pred, src, dst, zero_fill or atom.op.zero_fill)
    else:
        raise CompileError(
            "DefaultCopy has no instruction for a flag to gate; use UniversalCopy(bits), "
            "or copy_if(pred, src, dst) with a flag for each element"
        )


def copy_vec(src: gs.Tensor, dst: gs.Tensor, bits: int) -> None:
    """Copy in vectors of `bits`, which both layouts must be made of.

    Elements that are at least that wide, or whose widths differ, move one at a time.
    """
    require_tensors("copy_vec", src, dst)
    _require_one_size(src, dst)
    length = UniversalCopy(bits).count(src)
    if length <= 1 or src.dtype.itemsize != dst.dtype.itemsize:
        _copy_elements(True, src, dst, zero_fill=False)
    elif vector := common_vector(src.layout, dst.layout, length):
        _copy_vectors(vector, src, dst)
    else:
        raise CompileError(
            f"{bits}-bit vectors would touch other elements: {src.layout} and {dst.layout} are "
            f"not both made of the same static runs of {length} adjacent elements. "
            "cute.copy picks the widest vector that is right"
        )


@gs.device
def _copy_elements(pred: Any, src: gs.Tensor, dst: gs.Tensor, zero_fill: bool) -> None:
    flag, flags = read_flags(pred)
    if _differ(flags, src.size):
        raise CompileError(f"the predicate has {flags} flags, for {src.size} elements")
    for i in trips(src.size, src, dst, pred):
        if flag(i):
            dst.linear[i] = converted((src.linear[i],), dst.dtype)[0]
        elif zero_fill:
            dst.linear[i] = 0


@gs.device
def _copy_vectors(vector: Layout, src: gs.Tensor, dst: gs.Tensor) -> None:
    """`vector` has the linear indices of one vector. Its complement has where each one starts."""
    by_vector = join([vector, complement(vector, src.size)])
    src, dst = composition(src, by_vector), composition(dst, by_vector)
    for i in trips(src.shape[1], src, dst):
        dst.store((0, i), converted(src.load((0, i), vector.size), dst.dtype))


@gs.device
def _copy_by_atom(
    atom: CopyAtom, op: Operation, pred: Any, src: gs.Tensor, dst: gs.Tensor, zero_fill: bool
) -> None:
    reads, writes = atom.layout_src[1].size, atom.layout_dst[1].size
    calls = _calls_in_first_mode(atom, op, src, dst)
    src, dst = relayout(src, _values_and_slices), relayout(dst, _values_and_slices)
    slices = src.shape[1]
    flag, flags_a_slice = _atom_flags(pred, slices, calls, reads)
    for i in trips(slices, src, dst, pred):
        for group in gs.unroll(flags_a_slice):
            enabled = flag(i * flags_a_slice + group)
            gated = gs.unroll(calls) if flags_a_slice == 1 else (group,)
            if zero_fill:
                for call in gated:
                    op.issue_or_zero(src, dst, (call * reads, i), enabled)
            elif enabled:
                for call in gated:
                    op.issue(src, dst, (call * reads, i), (call * writes, i))


@remembered
def _values_and_slices(layout: Layout) -> Layout:
    values, *rest = layout
    return join([values, join(rest) if rest else Layout(1, 0)])


def _atom_flags(
    pred: Any, slices: Integer, calls: int, values: int
) -> tuple[Callable[[Integer], Any], int]:
    """The flags by linear index, and how many a slice has: one, or one for each of its atoms."""
    flag, flags = read_flags(pred)
    if isinstance(pred, InBounds) and not _differ(flags, slices * calls * values):
        return lambda call: pred.of_vector(call * values, values), calls
    if not _differ(flags, slices):
        return flag, 1
    if not _differ(flags, slices * calls):
        return flag, calls
    raise CompileError(
        f"the predicate has {flags} flags, but the tensors have {slices} places after their first "
        f"mode, and {slices * calls} atoms; give a flag for each place or for each atom"
    )


def _calls_in_first_mode(atom: CopyAtom, op: Operation, src: gs.Tensor, dst: gs.Tensor) -> int:
    """Check that the tensors suit the atom, and count the instructions in their first mode."""
    if any(tensor.dtype.itemsize != atom.dtype.itemsize for tensor in (src, dst)):
        raise CompileError(
            f"{atom} cannot copy {src.dtype} to {dst.dtype}: the widths must agree. "
            "cute.copy(src, dst) converts"
        )
    if src.ndim != dst.ndim:
        raise CompileError(f"an atom needs equal ranks, but {_both_shapes(src, dst)}")
    reads = _one_atom(atom, src.layout, atom.layout_src[1].size)
    writes = _one_atom(atom, dst.layout, atom.layout_dst[1].size)
    if not op.fits(reads, writes):
        raise CompileError(
            f"{atom} moves adjacent elements, in one order, but its values are {reads} in "
            f"{src.name} and {writes} in {dst.name}; lay the values along the mode of stride 1, "
            "or use a narrower atom"
        )
    calls = src.shape[0] // reads.size
    slices = (Layout(tensor.shape[1:]).size for tensor in (src, dst))
    if not isinstance(calls, int) or _differ(calls * writes.size, dst.shape[0]) or _differ(*slices):
        raise CompileError(f"the tensors do not hold the same atoms: {_both_shapes(src, dst)}")
    return int(calls)


def _one_atom(atom: CopyAtom, layout: AnyLayout, count: int) -> AnyLayout:
    """The values of the first instruction: the first mode, or the first mode of that, and so on."""
    values = layout[0]
    while not (isinstance(values.size, int) and values.size == count):
        if not isinstance(values.shape, tuple):
            raise CompileError(
                f"{atom} takes {count} values, but the first mode of {layout} is "
                f"{show(layout[0].shape)}; make it {count}, or nest it as ({count}, atoms)"
            )
        values = values[0]
    return values


def _split_atom(
    arguments: tuple[Any, ...], usage: str, count: int
) -> tuple[CopyAtom | None, tuple[Any, ...]]:
    if len(arguments) not in (count, count + 1):
        raise CompileError(f"{usage} was given {len(arguments)} arguments")
    require_tensors(usage, *arguments[-2:])
    if len(arguments) == count:
        return None, arguments
    atom, rest = arguments[0], arguments[1:]
    if isinstance(atom, TiledCopy):
        return atom.atom, rest
    return (atom if isinstance(atom, CopyAtom) else CopyAtom(atom, rest[-2].dtype)), rest


def _keeps_bits(src: gs.Tensor, dst: gs.Tensor) -> bool:
    """Whether converting by value changes no bit."""
    integers = src.dtype.kind in "iu" and dst.dtype.kind in "iu"
    return src.dtype == dst.dtype or (integers and src.dtype.itemsize == dst.dtype.itemsize)


def _differ(a: Nested, b: Nested) -> bool:
    """Whether two counts are known while tracing, and differ."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def _both_shapes(src: gs.Tensor, dst: gs.Tensor) -> str:
    return f"{src.name} has the shape {src.shape} and {dst.name} has {dst.shape}"


@gs.device
def _require_one_size(src: gs.Tensor, dst: gs.Tensor) -> None:
    if _differ(src.size, dst.size):
        raise CompileError(f"a copy needs tensors of one size, but {_both_shapes(src, dst)}")
    assert src.size == dst.size, f"a copy has {src.size} elements to read and {dst.size} to write"
