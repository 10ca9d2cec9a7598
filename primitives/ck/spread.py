"""What is known, while tracing, about an integer across the elements of one vector.

A `Spread` has the integer operators, so it can go through a descriptor in place of an index. What
comes out says whether the elements are adjacent in memory, and whether padding can cut them.
"""

from __future__ import annotations

from enum import Enum
from math import gcd

from gpusim.ir.congruence import congruence
from gpusim.layout.integers import Integer, RuntimeInteger


class Variation(Enum):
    """How a condition can change along a vector."""

    NONE = 0
    RANGE = 1  # it holds for a range of consecutive elements
    ANY = 2

    def __and__(self, other: object) -> Variation:
        return other if isinstance(other, Variation) and other.value > self.value else self

    __rand__ = __and__


class Spread(RuntimeInteger):
    """In element k, the integer is `base + deltas[k] + sum(factor * unknown[k])`.

    The base is the same in all elements, and is some multiple of `modulus`. `unknowns` maps
    quantities that may differ in any way to their factors. Run-time operands are trusted to be
    multiples of `trusted`, unless they are known not to be.
    """

    __slots__ = ("_quotients", "deltas", "modulus", "trusted", "unknowns")

    def __init__(
        self,
        modulus: int,
        deltas: tuple[int, ...],
        trusted: int = 1,
        unknowns: dict[object, int] | None = None,
    ) -> None:
        self.modulus = modulus
        self.deltas = deltas
        self.trusted = trusted
        self.unknowns = unknowns or {}
        self._quotients: dict[int, Spread] = {}

    @property
    def is_uniform(self) -> bool:
        return not self.unknowns and len(set(self.deltas)) == 1

    @property
    def is_consecutive(self) -> bool:
        first = self.deltas[0]
        return not self.unknowns and self.deltas == tuple(range(first, first + len(self.deltas)))

    @property
    def multiple(self) -> int:
        """A number that divides the integer in the first element."""
        return 1 if self.unknowns else gcd(self.modulus, self.deltas[0])

    def lift(self, operand: Integer) -> Spread:
        """An operand as a spread. An ordinary integer is the same in all elements."""
        if isinstance(operand, Spread):
            return operand
        if isinstance(operand, int):
            return self._uniform(0, int(operand))
        modulus, residue = congruence(operand.value)
        if modulus % self.trusted and residue % gcd(modulus, self.trusted) == 0:
            return self._uniform(self.trusted)
        return self._uniform(modulus, residue)

    def __add__(self, operand: Integer) -> Spread:
        other = self.lift(operand)
        unknowns = {
            name: factor
            for name in self.unknowns | other.unknowns
            if (factor := self.unknowns.get(name, 0) + other.unknowns.get(name, 0))
        }
        deltas = tuple(a + b for a, b in zip(self.deltas, other.deltas, strict=True))
        return Spread(gcd(self.modulus, other.modulus), deltas, self.trusted, unknowns)

    def __sub__(self, operand: Integer) -> Spread:
        return self + self.lift(operand) * -1

    def __mul__(self, operand: Integer) -> Spread:
        other = self.lift(operand)
        if not other.is_uniform:
            return other * self if self.is_uniform else self._unknown()
        if other.modulus:
            uniform = self.is_uniform
            return self._uniform(self.multiple * other.multiple) if uniform else self._unknown()
        scale = other.deltas[0]
        unknowns = {name: factor * scale for name, factor in self.unknowns.items() if scale}
        deltas = tuple(delta * scale for delta in self.deltas)
        return Spread(abs(self.modulus * scale), deltas, self.trusted, unknowns)

    def __floordiv__(self, divisor: Integer) -> Spread:
        if self._base_is_divided_by(divisor):
            deltas = tuple(delta // divisor for delta in self.deltas)
            return Spread(self.modulus // divisor, deltas, self.trusted)
        if self._within_block(self.lift(divisor).multiple):
            return self._uniform(1)
        if not isinstance(divisor, int):
            return self._unknown()
        return self._quotients.setdefault(divisor, self._unknown())

    def __mod__(self, divisor: Integer) -> Spread:
        if self._base_is_divided_by(divisor):
            return Spread(0, tuple(delta % divisor for delta in self.deltas), self.trusted)
        # Spelled with the quotient, which cancels if the rows of a merge follow one another.
        return self._within_block(self.lift(divisor).multiple) or self - self // divisor * divisor

    def __xor__(self, operand: Integer) -> Spread:
        other = self.lift(operand)
        if not other.is_uniform:
            return other ^ self if self.is_uniform else self._unknown()
        flipped = gcd(self.modulus, other.multiple)
        if not other.multiple:
            return self
        return self._within_block(flipped & -flipped) or self._unknown()

    def __and__(self, mask: int) -> Spread:
        lowest = mask & -mask
        return self._uniform(lowest) if (self // lowest).is_uniform else self._unknown()

    def __lshift__(self, count: int) -> Spread:
        return self * (1 << count)

    def __rshift__(self, count: int) -> Spread:
        return self // (1 << count)

    def __lt__(self, bound: Integer) -> Variation:
        difference = self - bound
        if difference.unknowns:
            return Variation.ANY
        deltas = list(difference.deltas)
        modulus = difference.modulus
        sides = {delta // modulus if modulus else delta < 0 for delta in deltas}
        if len(sides) == 1:
            return Variation.NONE
        return Variation.RANGE if sorted(deltas) in (deltas, deltas[::-1]) else Variation.ANY

    __ge__ = __lt__
    __radd__ = __add__
    __rmul__ = __mul__
    __rxor__ = __xor__

    def _uniform(self, modulus: int, residue: int = 0) -> Spread:
        return Spread(modulus, (residue,) * len(self.deltas), self.trusted)

    def _unknown(self) -> Spread:
        return Spread(1, (0,) * len(self.deltas), self.trusted, {object(): 1})

    def _base_is_divided_by(self, divisor: Integer) -> bool:
        return isinstance(divisor, int) and not self.unknowns and self.modulus % divisor == 0

    def _within_block(self, size: int) -> Spread | None:
        """What is left when only whole blocks of `size` change, if all elements share a block."""
        size = gcd(self.modulus, size) or 1
        if self.unknowns or len({delta // size for delta in self.deltas}) > 1:
            return None
        return Spread(size, tuple(delta % size for delta in self.deltas), self.trusted)
