"""How far a float output may be from the card's, where its rounding is unspecified."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gpusim.ir.types import FLOATS, DType
from gpusim.tools.crosscheck.dependence import APPROXIMATE, ORDER, Cause

_APPROXIMATE_UNITS = 16  # of the last place; away from its zeros, one function was off by 5
_SUM_UNITS = 4  # times the square root of the number of terms


@dataclass(frozen=True)
class Tolerance:
    """Values agree within `absolute + relative * abs(value)`."""

    relative: float
    absolute: float

    def allows(self, simulated: NDArray[Any], device: NDArray[Any]) -> NDArray[np.bool_]:
        with np.errstate(all="ignore"):
            # Infinity is one rounding away from the largest number.
            most = float(ml_dtypes.finfo(simulated.dtype).max)
            found, wanted = (x.astype(np.float64).clip(-most, most) for x in (device, simulated))
            close = np.isclose(found, wanted, self.relative, self.absolute, equal_nan=True)
        return np.asarray(close)

    def __str__(self) -> str:
        return f"{self.relative:.2g} of the value plus {self.absolute:.2g}"


def _epsilon(dtype: DType | None) -> float:
    return float(ml_dtypes.finfo(dtype).eps)


def tolerance_for(output: NDArray[Any], causes: list[Cause], additions: int) -> Tolerance | None:
    """`additions` is at least the number of atomic additions in the launch.

    A sum can cancel, leaving an error that is small only beside its terms. The output's median
    magnitude stands in for those.
    """
    if not causes or output.dtype not in FLOATS or any(cause.kind == ORDER for cause in causes):
        return None
    sum_units = _SUM_UNITS * math.sqrt(max(additions / max(output.size, 1), 4))
    drift = max(
        _epsilon(cause.dtype) * (_APPROXIMATE_UNITS if cause.kind == APPROXIMATE else sum_units)
        for cause in causes
    )
    with np.errstate(all="ignore"):
        magnitudes = np.abs(output.astype(np.float64))
    magnitudes = magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)]
    typical = float(np.median(magnitudes)) if magnitudes.size else 0.0
    smallest = float(ml_dtypes.finfo(output.dtype).smallest_subnormal)
    return Tolerance(drift + _epsilon(output.dtype), drift * typical + smallest)
