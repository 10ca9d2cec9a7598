"""`gs.sweep`: a function's launches over a grid of parameters and machines."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import closing
from typing import Any

import numpy as np

from gpusim.driver.progress import Progress
from gpusim.errors import LaunchError, printable
from gpusim.launch.arguments import signature_of
from gpusim.launch.kernel import Kernel, Launcher
from gpusim.launch.watchers import machine_for
from gpusim.tools.sweep.result import Row, Sweep, require_figure

__all__ = ["MOST_ROWS", "Row", "Sweep", "sweep"]

MOST_ROWS = 100_000


def _values(name: str, given: Any) -> list[Any]:
    """Anything but a collection or an iterator is the only value."""
    several = isinstance(given, Sequence | Set | ValuesView | Iterator)
    if isinstance(given, str | bytes) or not (several or getattr(given, "ndim", 0) == 1):
        return [given]
    values = list(itertools.islice(given, MOST_ROWS + 1))
    if not values:
        raise LaunchError(f"{name} has no value to sweep over")
    return [value.item() if isinstance(value, np.integer) else value for value in values]


def _takes_machine(function: Callable[..., Any], name: str, parameters: Sequence[str]) -> bool:
    """Refuses a function that no configuration could call."""
    if isinstance(function, Kernel) or not callable(function):
        raise LaunchError(
            "sweep takes a function that launches kernels, such as "
            f"functools.partial(kernel[grid, block], *args), not {function!r}"
        )
    signature = signature_of(function)
    takes = "machine" in signature.parameters
    try:
        signature.bind(**dict.fromkeys([*parameters, *["machine"] * takes]))
    except TypeError as error:
        raise LaunchError(f"{name} cannot be called with these parameters: {error}") from None
    return takes


def _name_of(function: Any) -> str:
    inner = getattr(function, "func", function)
    inner = inner.kernel if isinstance(inner, Launcher) else inner
    return str(getattr(inner, "name", None) or getattr(inner, "__name__", type(inner).__name__))


def sweep(
    function: Callable[..., Any],
    parameters: Mapping[str, Any] | None = None,
    *,
    machines: Any = None,
    by: str = "microseconds",
    executor: Any = None,
    jobs: int | None = None,
    on_row: Callable[[Row], None] | None = None,
) -> Sweep:
    """Call `function` with every combination of the values of `parameters`, on each machine.

    The launches that it makes are a row's figures. It runs on copies of what it captures, in `jobs`
    local processes, or on `executor`: any of `concurrent.futures`, or a Dask client.
    """
    from gpusim.tools.sweep import packing, workers

    require_figure(by)
    parameters = {} if parameters is None else parameters
    if not isinstance(parameters, Mapping) or not all(isinstance(key, str) for key in parameters):
        raise LaunchError(f"the parameters are a dict from names to values, not {parameters!r}")
    if "machine" in parameters:
        raise LaunchError("give the machines as machines=[...], and not among the parameters")
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise LaunchError(f"jobs is a number of processes, at least 1, not {jobs!r}")
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if executor is not None and not hasattr(executor, "submit"):
        raise LaunchError(f"the executor is one of concurrent.futures, not {executor!r}")
    name = _name_of(function)
    takes_machine = _takes_machine(function, name, list(parameters))
    axes = [_values("machines", machines), *itertools.starmap(_values, parameters.items())]
    if math.prod(map(len, axes)) > MOST_ROWS:
        sizes = " x ".join(f"{len(axis):,}{'+' * (len(axis) > MOST_ROWS)}" for axis in axes)
        raise LaunchError(f"a sweep has at most {MOST_ROWS:,} configurations, not {sizes}")
    axes[0] = [machine_for(each) for each in axes[0]]
    grid = [(m, dict(zip(parameters, rest, strict=True))) for m, *rest in itertools.product(*axes)]
    packed = {id(machine): packing.pack(machine, machine.name) for machine in axes[0]}
    tasks = [(packed[id(m)], packing.pack(values, "a parameter")) for m, values in grid]
    work = workers.outcomes(packing.pack((function, takes_machine), name), tasks, executor, jobs)

    rows: dict[int, Row] = {}
    failed, progress = 0, Progress(printable(name), len(grid), ("configurations", "failed"))
    with closing(progress), closing(work):
        for number, (status, reason, figures, ran_on) in work:
            machine, values = grid[number]
            row = rows[number] = Row(values, ran_on or machine.name, status, reason, figures or {})
            failed += not row.ok
            progress.update(len(rows), failed)
            if on_row:
                on_row(row)
    return Sweep(name, (rows[number] for number in range(len(grid))), by)
