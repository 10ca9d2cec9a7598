"""Swizzles: permutations of offsets that spread a tile's rows over the shared-memory banks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpusim.errors import CompileError
from gpusim.layout.integers import Integer, RuntimeInteger, add, as_integer, equals, is_static
from gpusim.layout.nested import Nested, identity_key, show
from gpusim.layout.strided import Layout

_OFFSET_BITS = 31


@dataclass(frozen=True, repr=False)
class Swizzle:
    """XORs the `bits` bits that start at `base + shift` into those that start at `base`.

    With a negative `shift`, the bits at `base` go into those at `base - shift`.
    """

    bits: int
    base: int
    shift: int

    def __post_init__(self) -> None:
        for name in ("bits", "base", "shift"):
            value = as_integer(getattr(self, name), f"a swizzle's {name}")
            if not is_static(value):
                raise CompileError(f"a swizzle's {name} must be a constant")
            object.__setattr__(self, name, int(value))
        if self.bits < 0 or self.base < 0:
            raise CompileError(f"{self}: bits and base cannot be negative")
        if abs(self.shift) < self.bits:
            raise CompileError(
                f"{self}: the two fields of {self.bits} bits overlap; "
                f"shift by at least {self.bits}, not {abs(self.shift)}"
            )
        if self.base + abs(self.shift) + self.bits > _OFFSET_BITS:
            raise CompileError(f"{self} reaches past the {_OFFSET_BITS} bits of an offset")

    @property
    def source_mask(self) -> int:
        """The bits that are read."""
        return ((1 << self.bits) - 1) << (self.base + max(self.shift, 0))

    @property
    def target_mask(self) -> int:
        """The bits that may flip."""
        return ((1 << self.bits) - 1) << (self.base - min(self.shift, 0))

    @property
    def period(self) -> int:
        """The number of offsets after which the pattern repeats."""
        return 1 << (self.source_mask | self.target_mask).bit_length()

    def __call__(self, offset: Integer) -> Integer:
        offset = as_integer(offset, "the offset given to a swizzle")
        return offset ^ self.flips(offset) if self.bits else offset

    def flips(self, offset: Integer) -> Integer:
        """The bits of `offset` that change."""
        source = offset & self.source_mask
        return source >> self.shift if self.shift > 0 else source << -self.shift

    def __repr__(self) -> str:
        return f"Swizzle({self.bits},{self.base},{self.shift})"


@dataclass(frozen=True, eq=False, repr=False)
class SwizzledLayout:
    """Maps a coordinate to `swizzle(offset + layout(coordinate))`."""

    swizzle: Swizzle
    offset: Integer
    layout: Layout

    def __post_init__(self) -> None:
        if not isinstance(self.swizzle, Swizzle) or not isinstance(self.layout, Layout):
            raise CompileError(
                "a swizzled layout takes a Swizzle, an offset and a Layout, "
                f"not {self.swizzle!r} and {self.layout!r}"
            )
        object.__setattr__(self, "offset", as_integer(self.offset, "a swizzled layout's offset"))

    @property
    def shape(self) -> Nested:
        return self.layout.shape

    @property
    def rank(self) -> int:
        return self.layout.rank

    @property
    def size(self) -> Integer:
        return self.layout.size

    @property
    def mode_sizes(self) -> tuple[Integer, ...]:
        return self.layout.mode_sizes

    @property
    def cosize(self) -> Integer:
        """Enough elements to hold every offset: whole blocks of those that the swizzle permutes."""
        end = add(self.offset, self.layout.cosize)
        first_moved = self.swizzle.source_mask & -self.swizzle.source_mask
        if not first_moved or (isinstance(end, int) and end <= first_moved):
            return end
        block = 1 << self.swizzle.target_mask.bit_length()
        return (end + (block - 1)) // block * block

    @property
    def is_static(self) -> bool:
        return is_static(self.offset) and self.layout.is_static

    def __call__(self, *coord: Nested) -> Integer:
        step = self.layout(*coord)
        if isinstance(step, int) and isinstance(self.offset, RuntimeInteger):
            return self._after_constant(step)
        return self.swizzle(add(self.offset, step))

    def _after_constant(self, step: int) -> Integer:
        """`swizzle(offset + step)`, such that a kernel swizzles once for all its constant steps."""
        swizzle, possible = self.swizzle, self.offset.possible_bits()
        within = step % swizzle.period  # Whole periods pass through unchanged.
        if within & possible:
            return add(swizzle(self.offset + within), step - within)
        # The sum has no carry, so it is an XOR, and the swizzle applies to each part on its own.
        # Bits that the swizzled offset cannot have are added again, to fold into the address.
        swizzled, moved = swizzle(self.offset), swizzle(within)
        flipped = moved & (possible | swizzle.flips(possible))
        return add(swizzled ^ flipped if flipped else swizzled, step - within + moved - flipped)

    def slice(self, coord: Nested) -> tuple[SwizzledLayout, Integer]:
        """As `Layout.slice`. The fixed parts stay under the swizzle, so the offset is 0."""
        layout, offset = self.layout.slice(coord)
        return SwizzledLayout(self.swizzle, add(self.offset, offset), layout), 0

    def __getitem__(self, mode: int) -> SwizzledLayout:
        return SwizzledLayout(self.swizzle, self.offset, self.layout[mode])

    def _key(self) -> Any:
        return self.swizzle, identity_key(self.offset), self.layout

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SwizzledLayout) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        offset = "" if equals(self.offset, 0) else f"{show(self.offset)} + "
        return f"{self.swizzle} o {offset}{self.layout}"


AnyLayout = Layout | SwizzledLayout
