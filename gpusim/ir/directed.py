"""Multiply-adds that round up, down or toward zero: round to nearest, then correct by one step."""

from __future__ import annotations

import numpy as np

from gpusim.ir.conversions import Array
from gpusim.ir.meanings import fused_multiply_add, two_sum
from gpusim.ir.types import F32, F64, UNSIGNED


def _wide_error(a: Array, b: Array, c: Array, nearest: Array) -> Array:
    """Boldo and Muller's exact error of a multiply-add, scaled away from the ends of the range."""
    size, one = np.fabs(a * b), F64.type(1)
    is_tiny = (size < 2.0**-900) & (np.fabs(c) < 2.0**300)
    is_huge = (size > 2.0**1020) & (np.fabs(c) > 1.0)
    scale = np.where(is_tiny, 2.0**700, np.where(is_huge, 2.0**-4, one))
    a_is_scaled = (np.fabs(a) < np.fabs(b)) ^ (scale < 1.0)
    x: Array = np.where(a_is_scaled, a, b) * scale
    y: Array = np.where(a_is_scaled, b, a)
    z = c * scale
    product, rounded = x * y, fused_multiply_add(x, y, z)
    small, least = two_sum(z, fused_multiply_add(x, y, -product))
    large, rest = two_sum(product, small)
    error = (rounded - nearest * scale) + (((large - rounded) + rest) + least)
    # A product that is too small to leave any trace still decides a tie.
    signs = np.where((a < 0.0) ^ (b < 0.0), -one, one)
    error = np.where((product == 0.0) & (error == 0.0) & (a != 0.0) & (b != 0.0), signs, error)
    finite = (np.fabs(a) < np.inf) & (np.fabs(b) < np.inf) & (np.fabs(c) < np.inf)
    return np.where(finite & (np.fabs(nearest) == np.inf), -nearest, error)


def _nearest(a: Array, b: Array, c: Array) -> tuple[Array, Array, Array]:
    """The nearest result's bits, whether it is negative, and a number with its error's sign."""
    nearest = fused_multiply_add(a, b, c)
    if a.dtype == F32:
        total, lost = two_sum(a.astype(F64) * b.astype(F64), c.astype(F64))
        error = (total - nearest.astype(F64)) + lost
    else:
        error = _wide_error(a, b, c, nearest)
    bits = nearest.view(UNSIGNED[a.dtype.itemsize])
    return bits, bits >> 8 * a.dtype.itemsize - 1 != 0, error


def up(a: Array, b: Array, c: Array) -> Array:
    bits, negative, error = _nearest(a, b, c)
    return np.where(error > 0.0, np.where(negative, bits - 1, bits + 1), bits).view(a.dtype)


def down(a: Array, b: Array, c: Array) -> Array:
    return -up(-a, b, -c)


def toward_zero(a: Array, b: Array, c: Array) -> Array:
    bits, negative, error = _nearest(a, b, c)
    return np.where(np.where(negative, error, -error) > 0.0, bits - 1, bits).view(a.dtype)
