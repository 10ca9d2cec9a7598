"""What a catalog entry is: a kernel, its parameters, its inputs and its NumPy reference."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpusim as gs
from gpusim.ir import types

MOST_ELEMENTS = 1 << 30

_DTYPES = {dtype.name: dtype for dtype in types.ALL}


def require(holds: bool, message: str) -> None:
    """Refuse an entry's parameters."""
    if not holds:
        raise gs.LaunchError(message)


def sample(shape: int | tuple[int, ...], dtype: Any, seed: int = 0) -> NDArray[Any]:
    """Seeded input: small whole numbers, on which sums are exact in any order."""
    size = int(np.prod(shape, dtype=object))
    require(size <= MOST_ELEMENTS, f"an input of {size:,} elements is over {MOST_ELEMENTS:,}")
    low = 0 if np.dtype(dtype).kind in "ub" else -100
    return np.random.default_rng(seed).integers(low, 101, shape, np.int8).astype(dtype)


@dataclass
class Case:
    """One launch. `expected` pairs each array that the kernel writes with its reference."""

    kernel: gs.Kernel
    grid: int | tuple[int, ...]
    block: int | tuple[int, ...]
    args: tuple[Any, ...]
    expected: Sequence[tuple[NDArray[Any], NDArray[Any]]]
    tolerance: float = 0.0  # relative and absolute, for results whose rounding is not specified
    machine: gs.Machine | None = None  # set by the entry

    def run(self, **options: Any) -> gs.Run:
        return self.kernel[self.grid, self.block](*self.args, machine=self.machine, **options)

    def mismatch(self) -> str | None:
        """After `run`, the first difference from the reference."""
        names = dict(zip(map(id, self.args), self.kernel.signature.parameters, strict=False))
        for actual, reference in self.expected:
            wanted = np.asarray(reference).astype(actual.dtype).reshape(actual.shape)
            same = (actual == wanted) | ((actual != actual) & (wanted != wanted))
            if self.tolerance:
                ours, theirs = actual.astype(np.float64), wanted.astype(np.float64)
                same |= np.isclose(ours, theirs, rtol=self.tolerance, atol=self.tolerance)
            if not same.all():
                at = tuple(map(int, np.unravel_index(np.argmin(same), same.shape)))
                element = f"{names.get(id(actual), 'output')}{list(at)}"
                return f"{element} is {actual[at]}, and the NumPy reference has {wanted[at]}"
        return None


@dataclass(frozen=True)
class Entry:
    name: str
    summary: str
    make: Callable[..., Case]
    parameters: Mapping[str, Any]  # with their defaults
    instruction_set: str | None = None  # the vendor whose instructions it needs
    variants: Sequence[Mapping[str, Any]] = ()  # small settings worth testing

    @property
    def usual_machine(self) -> str:
        return "mi300x" if self.instruction_set == "amd" else "h100"

    def runs_on(self, machine: gs.Machine) -> bool:
        return self.instruction_set in (None, machine.instruction_set)

    def case(self, machine: Any = None, /, **settings: Any) -> Case:
        """A launch on `machine`, or on one that has its instructions. A setting may be text."""
        machine = gs.load_machine(machine or self.usual_machine)
        needs = f"{self.name} needs {self.instruction_set} instructions, which {machine.name} lacks"
        require(self.runs_on(machine), needs)
        values = {
            name: self._setting(name, value)
            for name, value in {**self.parameters, **settings}.items()
        }
        case = self.make(machine, **values)
        case.machine = machine
        return case

    def require_parameter(self, name: str) -> None:
        known = ", ".join(self.parameters) or "none"
        require(name in self.parameters, f"{self.name} has no parameter {name!r}; it has {known}")

    def _setting(self, name: str, value: Any) -> Any:
        self.require_parameter(name)
        default = self.parameters[name]
        if name.endswith("dtype"):
            text = value if isinstance(value, str) else np.dtype(value).name
            require(text in _DTYPES, f"{name} is one of {', '.join(sorted(_DTYPES))}, not {text!r}")
            return _DTYPES[text]
        if isinstance(value, str) and isinstance(default, bool):
            require(value.lower() in ("true", "false"), f"{name} is true or false, not {value!r}")
            return value.lower() == "true"
        try:
            value = type(default)(value) if isinstance(value, str) else value
        except ValueError:
            kind = "a whole number" if isinstance(default, int) else "a number"
            raise gs.LaunchError(f"{name} must be {kind}, not {value!r}") from None
        if type(default) is int:
            least = min(default, 1)
            require(value >= least, f"{name} must be at least {least}, not {value}")
        return value


ENTRIES: dict[str, Entry] = {}


def entry(
    *variants: Mapping[str, Any], instruction_set: str | None = None
) -> Callable[[Callable[..., Case]], Entry]:
    """Register `make(machine, *, parameter=default, ...)`. Its docstring's first line is listed.

    A parameter is an int (at least 1, or 0 if that is its default), a float, a bool or a str. One
    whose name ends in "dtype" has a type's name as its default, and arrives as a NumPy dtype.
    """

    def register(make: Callable[..., Case]) -> Entry:
        parameters = list(inspect.signature(make).parameters.values())[1:]
        summary = (inspect.getdoc(make) or "").partition("\n")[0]
        defaults = {parameter.name: parameter.default for parameter in parameters}
        made = Entry(make.__name__, summary, make, defaults, instruction_set, variants)
        ENTRIES[made.name] = made
        return made

    return register


def find(name: str) -> Entry:
    if name not in ENTRIES:
        close = difflib.get_close_matches(name, ENTRIES, n=3)
        hint = f"did you mean {' or '.join(close)}?" if close else "`gpusim list` shows them"
        raise gs.LaunchError(f"the catalog has no entry {name!r}; {hint}")
    return ENTRIES[name]
