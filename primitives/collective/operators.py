"""Values of several numbers, and the operators that combine them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

import gpusim as gs


class Indexed(NamedTuple):
    value: Any
    index: Any


def _pick(a: Indexed, b: Indexed, a_is_better: Any) -> Indexed:
    """As NumPy does: a NaN beats any number, and of equals the lower index wins."""
    a_nan, b_nan = a.value != a.value, b.value != b.value
    tied = (a.value == b.value) | (a_nan & b_nan)
    chosen: Indexed = gs.select(gs.select(tied, a.index <= b.index, a_is_better | a_nan), a, b)
    return chosen


def argmax(a: tuple[Any, Any], b: tuple[Any, Any]) -> Any:
    """The (value, index) pair with the larger value."""
    return _like(a, _pick(Indexed(*a), Indexed(*b), a[0] > b[0]))


def argmin(a: tuple[Any, Any], b: tuple[Any, Any]) -> Any:
    """The (value, index) pair with the smaller value."""
    return _like(a, _pick(Indexed(*a), Indexed(*b), a[0] < b[0]))


def _like(model: tuple[Any, Any], pair: Indexed) -> Any:
    return tuple.__new__(type(model), pair)


class Welford(NamedTuple):
    """A running mean and variance that lose nothing to a large mean. `merge` is the operator."""

    n: Any
    mean: Any
    squares: Any  # the sum of the squared distances from the mean

    @classmethod
    def empty(cls, dtype: Any = np.float32) -> Welford:
        zero = np.dtype(dtype).type(0)
        return cls(zero, zero, zero)

    def add(self, x: Any) -> Welford:
        n, distance = self.n + 1, x - self.mean
        mean = self.mean + distance / n
        return Welford(n, mean, self.squares + distance * (x - mean))

    def merge(self, other: Welford) -> Welford:
        n, distance = self.n + other.n, other.mean - self.mean
        share = other.n / gs.select(n == 0, 1, n)
        squares = self.squares + other.squares + distance * distance * self.n * share
        return Welford(n, self.mean + distance * share, squares)

    @property
    def variance(self) -> Any:
        """Of the population, as `np.var` gives it."""
        return self.squares / self.n
