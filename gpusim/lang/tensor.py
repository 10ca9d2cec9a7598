"""Tensors: storage seen through a layout."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NoReturn

from gpusim.errors import CompileError
from gpusim.ir.nodes import TRUE, Value
from gpusim.ir.types import I32, I64, DType
from gpusim.lang import promotion, slicing
from gpusim.lang.bounds import Checker, Guard, below, span_guard
from gpusim.lang.functions import truth
from gpusim.lang.scalar import Scalar
from gpusim.lang.slicing import Cut, as_index
from gpusim.lang.storage import SMALL_BUFFER, Place, Storage, members, name_of, space_of
from gpusim.layout import AnyLayout, Layout, SwizzledLayout, row_major
from gpusim.layout.integers import add, multiply
from gpusim.layout.nested import flatten, unflatten


def as_layout(shape_or_layout: Any) -> AnyLayout:
    if isinstance(shape_or_layout, Layout | SwizzledLayout):
        return shape_or_layout
    return row_major(
        shape_or_layout if isinstance(shape_or_layout, tuple | list) else (shape_or_layout,)
    )


class Tensor:
    """`Tensor(t, layout, offset, dtype)` views the storage of `t` anew.

    The view starts `offset` elements of `dtype` after the first of `t`, and may overhang it: only
    an access outside `t` is out of bounds.
    """

    __slots__ = ("dtype", "guards", "index_type", "layout", "offset", "start", "storage")
    storage: Storage
    layout: AnyLayout
    dtype: DType
    start: Any  # bytes into the storage,
    offset: Any  # and then elements
    guards: tuple[Guard, ...]
    index_type: DType

    def __init__(self, t: Tensor, layout: Any, offset: Any = 0, dtype: Any = None) -> None:
        if not isinstance(t, Tensor):
            raise CompileError(f"gs.Tensor views another tensor, not {promotion.describe(t)}")
        self.storage, self.layout = t.storage, as_layout(layout)
        self.dtype = t.dtype if dtype is None else promotion.as_dtype(dtype)
        size, parent_size = self.dtype.itemsize, t.dtype.itemsize
        offset = as_index(offset)
        reach = add(self.layout.cosize, abs(offset) if isinstance(offset, int) else 0)
        self.index_type = (
            I64 if isinstance(reach, int) and reach * size >= SMALL_BUFFER else t.index_type
        )
        self.start, self.offset = t.start, t.offset
        if size < parent_size:
            self.offset = multiply(t.offset, parent_size // size)
        elif size > parent_size:
            self.start, self.offset = add(t.start, multiply(t.offset, parent_size)), 0
        self.offset = add(self.offset, self._narrow(offset))
        gaps = t.space == "global"
        origin = offset * size if isinstance(offset, int) else offset.astype(I64) * size
        self.guards = (span_guard(self.layout, size, origin, t.layout, parent_size, gaps),)
        if t.guards:
            whole, origin = members(self.storage)[0], add(self.start, multiply(self.offset, size))
            self.guards += (
                span_guard(self.layout, size, origin, whole.layout, whole.dtype.itemsize, gaps),
            )

    @classmethod
    def of(cls, storage: Storage, layout: AnyLayout, dtype: DType) -> Tensor:
        """The whole of a new storage."""
        tensor = cls.__new__(cls)
        tensor.storage, tensor.layout, tensor.dtype = storage, layout, dtype
        tensor.start, tensor.offset, tensor.guards = 0, 0, ()
        tensor.index_type = I32 if layout.cosize * dtype.itemsize < SMALL_BUFFER else I64
        return tensor

    def replaced(self, **fields: Any) -> Tensor:
        tensor = Tensor.__new__(Tensor)
        for name in Tensor.__slots__:
            setattr(tensor, name, fields[name] if name in fields else getattr(self, name))
        return tensor

    @property
    def name(self) -> str:
        return name_of(self.storage)

    @property
    def space(self) -> str:
        """One of "global", "shared" and "register"."""
        space = space_of(self.storage)
        return "register" if space == "local" else space

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.layout.mode_sizes

    @property
    def ndim(self) -> int:
        return self.layout.rank

    @property
    def size(self) -> Any:
        return self.layout.size

    @property
    def linear(self) -> Linear:
        """The elements in CuTe's order, with the first axis fastest."""
        return Linear(self)

    def __len__(self) -> int:
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[i, ...] for i in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise CompileError(f"{self.name} is a tensor, which is neither true nor false; index it")

    def __repr__(self) -> str:
        return f"<{self.space} tensor {self.name}: {self.dtype} {self.layout}>"

    def __getitem__(self, index: Any) -> Any:
        parts = self._parts(index)
        if slice in map(type, parts):
            return self._sliced(parts)
        return self.place(parts).load()[0]

    def __setitem__(self, index: Any, value: Any) -> None:
        parts = self._parts(index)
        if slice in map(type, parts):
            self._sliced(parts)._assign(value)
        else:
            element = promotion.stored(value, self.dtype, self.name)
            self.place(parts).store([element])

    def load(self, index: Any, n: int, where: Any = True) -> tuple[Any, ...]:
        """`n` adjacent elements, in one instruction. Where `where` is false they are zero."""
        return tuple(self.place(index, n, where).load())

    def store(self, index: Any, values: Any, where: Any = True) -> None:
        """Adjacent elements, in one instruction. Where `where` is false nothing is stored."""
        if not isinstance(values, tuple | list | Tensor):
            raise CompileError(f"store takes a tuple of values, not {promotion.describe(values)}")
        elements = [promotion.stored(value, self.dtype, self.name) for value in values]
        self.place(index, len(elements), where).store(elements)

    def relayout(self, rearrange: Callable[[Any], AnyLayout]) -> Tensor:
        """The view whose layout is `rearrange(layout)`, for a function of the shape alone.

        A divide or a regrouping of modes is one. An overhang is then caught axis by axis.
        """
        guards = self.guards + tuple(self._axis_guard(axis) for axis in range(self.ndim))
        guards = tuple(replace(guard, layout=rearrange(guard.layout)) for guard in guards)
        needed = tuple(guard for guard in guards if not _always_holds(guard))
        return self.replaced(layout=rearrange(self.layout), guards=needed)

    def slice(self, coordinate: Any) -> Tensor:
        """As `Layout.slice`: the modes, at any depth, where `coordinate` has None."""
        coordinate = self._checked(coordinate, self.layout.shape, self._checker((coordinate,)))
        return self._view(_sliced_at, coordinate, self.guards)

    def part(self, coordinate: tuple[Any, ...], noun: str) -> Tensor:
        """As `slice`, for the `noun` (a tile, a thread) that the coordinate picks.

        Whether that one exists is checked only when the part is accessed.
        """
        picked = [axis for axis, index in enumerate(coordinate) if index is not None]
        guards = tuple(replace(self._axis_guard(axis), noun=noun) for axis in picked)
        indices = (x if x is None else self._narrow(as_index(x)) for x in flatten(coordinate))
        coordinate = unflatten(indices, coordinate)
        view = self._view(_sliced_at, coordinate, guards + self.guards)
        return view.replaced(guards=tuple(g for g in view.guards if not _always_holds(g)))

    def place(self, index: Any, count: int = 1, where: Any = True) -> Place:
        """Check an access, and say where it lands."""
        parts, count = self._parts(index), operator.index(count)
        if count < 1:
            raise CompileError(f"a vector has at least one element, not {count}")
        checker = self._checker(parts, where)
        coordinate = self._checked(parts, self._modes(), checker)
        flat = list(coordinate)
        if self.guards or count > 1:
            flat = list(map(_flattened, coordinate, self._modes()))
        ends = [flat]
        if count > 1:
            end, position, length = slicing.vector_end(self.layout, flat, count)
            beyond = f"starts a vector of {count} that runs past the end of its "
            checker.require(below(position, length), beyond, length, " adjacent elements")
            ends.append(end)
        for guard, end in itertools.product(self.guards, ends):
            checker.inside_parent(guard, tuple(end))
        return self._place(self.layout(coordinate), count, checker)

    def _place(self, offset: Any, count: int, checker: Checker) -> Place:
        offset = add(self.offset, self._narrow(offset))
        located = (self.start, offset, count, checker.index, self.index_type, checker.enabled)
        return Place(self.storage, self.dtype, *located)

    def _modes(self) -> tuple[Any, ...]:
        shape = self.layout.shape
        return shape if isinstance(shape, tuple) else (shape,)

    def _narrow(self, x: Any) -> Any:
        return promotion.cast(x, self.index_type) if isinstance(x, Scalar) else x

    def _checker(self, parts: tuple[Any, ...], where: Any = True) -> Checker:
        enabled: Value = TRUE if where is True else promotion.exact(truth(where))
        return Checker(self.storage, tuple(_leaves(parts)), enabled)

    def _parts(self, index: Any) -> tuple[Any, ...]:
        parts = tuple(index) if isinstance(index, tuple | list) else (index,)
        kinds = list(map(type, parts))
        if type(...) in kinds:
            at = kinds.index(type(...))
            parts = (*parts[:at], *[slice(None)] * (self.ndim + 1 - len(parts)), *parts[at + 1 :])
        if type(None) in kinds:
            raise CompileError(
                "None is not an index; write : for a whole axis, or use Tensor.slice"
            )
        if len(parts) != self.ndim:
            advice = ""
            if len(parts) < self.ndim:
                advice = "; write t[i, :] for NumPy's meaning, or t.linear[i] for CuTe's"
            raise CompileError(
                f"{self.name} has {self.ndim} dimensions, but {len(parts)} "
                f"{'index is' if len(parts) == 1 else 'indices are'} given{advice}"
            )
        return parts

    def _checked(self, coordinate: Any, shape: Any, checker: Checker) -> Any:
        """The coordinate in the type that offsets are made in, each part checked."""
        if coordinate is None:
            return None
        if isinstance(coordinate, tuple | list):
            modes = shape if isinstance(shape, tuple) else (shape,)
            if len(modes) != len(coordinate):
                raise CompileError(f"the coordinate {coordinate} does not fit the shape {shape}")
            return tuple(
                self._checked(*pair, checker) for pair in zip(coordinate, modes, strict=True)
            )
        extent = Layout(shape).size if isinstance(shape, tuple) else shape
        index = slicing.from_the_end(as_index(coordinate), extent)
        checker.inside_shape(index, extent, self.shape)
        return self._narrow(index)

    def _axis_guard(self, axis: int) -> Guard:
        """The guard that stands for this tensor's own extent on one axis."""
        modes = self._modes()
        strides = [Layout(mode).stride for mode in modes]
        strides = [stride if i == axis else _zeros(stride) for i, stride in enumerate(strides)]
        is_bare = not isinstance(self.layout.shape, tuple)
        layout = Layout(self.layout.shape, strides[0] if is_bare else strides)
        return Guard(layout, 0, self.shape[axis], axis)

    def _sliced(self, parts: tuple[Any, ...]) -> Tensor:
        checker = self._checker(parts)
        cuts = [
            slicing.cut(part, extent) if type(part) is slice else self._checked(part, mode, checker)
            for part, mode, extent in zip(parts, self._modes(), self.shape, strict=True)
        ]
        guards = self.guards
        for axis, cut in enumerate(cuts):
            if isinstance(cut, Cut) and cut.overhangs:
                guards += (self._axis_guard(axis),)
        return self._view(slicing.apply_cuts, cuts, guards)

    def _view(
        self, take: Callable[[Any, Any], tuple[AnyLayout, Any]], at: Any, guards: tuple[Guard, ...]
    ) -> Tensor:
        layout, offset = take(self.layout, at)
        guards = tuple(guard.moved(*take(guard.layout, guard.widened(at))) for guard in guards)
        offset = add(self.offset, self._narrow(offset))
        return self.replaced(layout=layout, offset=offset, guards=guards)

    def _assign(self, value: Any) -> None:
        """Set every element. As in NumPy, all are read before any is written."""
        shape = tuple(map(operator.index, self.shape))
        given = value.shape if isinstance(value, Tensor) else shape
        given = (len(value),) if isinstance(value, tuple | list) else given
        if given != shape:
            raise CompileError(f"the shape {given} cannot be assigned to the shape {shape}")
        indices = list(itertools.product(*map(range, shape)))
        if isinstance(value, Tensor):
            value = [value[index] for index in indices]
        values = value if isinstance(value, tuple | list) else itertools.repeat(value)
        for index, element in zip(indices, values, strict=False):
            self[index] = element


class Linear:
    """A tensor under one index."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __len__(self) -> int:
        return operator.index(self.tensor.size)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return self.place(index).load()[0]

    def __setitem__(self, index: Any, value: Any) -> None:
        element = promotion.stored(value, self.tensor.dtype, self.tensor.name)
        self.place(index).store([element])

    def place(self, index: Any) -> Place:
        tensor = self.tensor
        checker = tensor._checker((index,))
        index = tensor._checked(as_index(index), tensor.size, checker)
        for guard in tensor.guards:
            checker.inside_parent(guard, index)
        return tensor._place(tensor.layout(index), 1, checker)


def _sliced_at(layout: AnyLayout, coordinate: Any) -> tuple[AnyLayout, Any]:
    return layout.slice(coordinate)


def _leaves(parts: Any) -> Iterator[Any]:
    """The indices that a message shows."""
    for part in parts:
        if isinstance(part, tuple | list):
            yield from _leaves(part)
        elif part is not None and type(part) is not slice:
            yield as_index(part)


def _flattened(coordinate: Any, shape: Any) -> Any:
    return Layout(shape)(coordinate) if isinstance(coordinate, tuple) else coordinate


def _zeros(stride: Any) -> Any:
    return tuple(map(_zeros, stride)) if isinstance(stride, tuple) else 0


def _always_holds(guard: Guard) -> bool:
    layout = guard.layout
    if guard.axis is None or not isinstance(layout, Layout) or not layout.is_static:
        return False
    if isinstance(guard.extent, Scalar) or any(stride < 0 for _, stride in layout.leaves):
        return False
    low, high = promotion.bounds(guard.offset)
    return bool(low >= 0 and high + layout.cosize <= guard.extent)
