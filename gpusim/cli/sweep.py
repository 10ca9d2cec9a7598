"""`gpusim sweep`: a catalog entry or a script, over the values given with `--set`."""

from __future__ import annotations

import io
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpusim.cli.output import BAD_INPUT, FINDING, FINE, remark, require_writable
from gpusim.cli.targets import Target, find_script, parse_settings
from gpusim.errors import LaunchError
from gpusim.machines import Machine
from gpusim.tools.sweep import MOST_ROWS, Sweep, sweep
from gpusim.tools.sweep.trial import OK, REFUSED
from primitives import catalog

_TABLES = (".csv", ".json")
_PICTURES = (".png", ".svg", ".pdf")
_CONNECT_SECONDS = 10
_ONE_SCRIPT = threading.Lock()  # A script has its process's arguments and output to itself.


@dataclass(frozen=True)
class _Entry:
    name: str

    def __call__(self, /, machine: Machine, **values: Any) -> None:
        case = catalog.find(self.name).case(machine, **{k: str(v) for k, v in values.items()})
        case.run()
        if mismatch := case.mismatch():
            raise AssertionError(mismatch)


@dataclass(frozen=True)
class _Script:
    name: str
    target: Target

    def __call__(self, /, **values: Any) -> None:
        with _ONE_SCRIPT, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
            verdict = self.target.with_values(values).run()
        if verdict.status:
            last = errors.getvalue().strip().rpartition("\n")[2]
            raise SystemExit(f"status {verdict.status}: {last}".removesuffix(": "))


def _values(text: str) -> Iterator[Any]:
    """Numbers are those that print as they were typed; anything else stays text."""
    for part in map(str.strip, text.split(",")):
        if span := re.fullmatch(r"(-?\d{1,18})\.\.(-?\d{1,18})(?::([1-9]\d{0,17}))?", part):
            first, last, step = (int(number or 1) for number in span.groups())
            if last < first:
                raise LaunchError(f"the range {part} is empty; write its lower end first")
            yield from range(first, last + 1, step)[: MOST_ROWS + 1]
            continue
        value: Any = part
        for kind in (float, int):
            with suppress(ValueError):
                value = kind(part) if str(kind(part)) == part else value
        yield value


def _configurations(
    target: Target, settings: list[str]
) -> tuple[Callable[..., None], dict[str, list[Any]]]:
    """The function to sweep, and its parameters. A name that is set twice has both's values."""
    parameters: dict[str, list[Any]] = {}
    for setting in settings:
        for name, text in parse_settings([setting]).items():
            parameters.setdefault(name, []).extend(_values(text))
    if "machine" in parameters:
        raise LaunchError("give the machines with --machine, as in --machine h100,mi300x")
    if script := target.script:
        return _Script(script.name, replace(target, name=str(find_script(script)))), parameters
    entry = catalog.find(target.name)
    for name in parameters:
        entry.require_parameter(name)
    return _Entry(target.name), parameters


@contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client, comm
    except ImportError:
        raise LaunchError('--scheduler needs the dask extra: pip install ".[dask]"') from None
    try:
        comm.get_address_host_port(address)  # A client would be slow to die of a malformed one.
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LaunchError(f"there is no Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            remark("gpusim: the cluster has no worker yet; waiting for one")
        yield client


def run(
    target: Target,
    settings: list[str],
    machines: Sequence[str],
    by: str,
    jobs: int | None,
    scheduler: str | None,
) -> Sweep:
    function, parameters = _configurations(target, settings)
    names = [n for each in machines for n in ([each] if Path(each).is_file() else each.split(","))]
    if not names and isinstance(function, _Entry):
        names = [catalog.find(function.name).usual_machine]
    with _cluster(scheduler) as client:
        return sweep(
            function, parameters, machines=names or None, by=by, executor=client, jobs=jobs
        )


def require_outputs(paths: Sequence[Path], as_csv: bool, as_json: bool) -> None:
    """Before the sweep, which may take long."""
    if as_csv and as_json:
        raise LaunchError("give --csv or --json; -o writes more files")
    require_writable(*paths)
    for path in paths:
        if path.suffix.lower() not in _TABLES + _PICTURES:
            known = ", ".join(_TABLES + _PICTURES)
            raise LaunchError(f"a sweep is saved as {known}, and {path} is none of those")


def deliver(result: Sweep, paths: Sequence[Path], as_csv: bool, as_json: bool) -> int:
    """Gives the exit status. Tables are saved first, since there may be nothing to draw."""
    print(result.to_csv() if as_csv else result.to_json() if as_json else f"{result}\n", end="")
    for path in sorted(paths, key=lambda path: path.suffix.lower() in _PICTURES):
        if path.suffix.lower() in _TABLES:
            result.save(path)
        else:
            import viz

            viz.sweep(result).save(path)
        remark(f"gpusim: wrote {path}")
    statuses = {row.status for row in result}
    if statuses - {OK, REFUSED}:
        return FINDING
    return FINE if OK in statuses else BAD_INPUT
