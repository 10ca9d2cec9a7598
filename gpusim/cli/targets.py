"""Running what the user names: a catalog entry or a script."""

from __future__ import annotations

import runpy
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gpusim.errors import Error, LaunchError
from gpusim.foreign import simulated_numba
from gpusim.launch.run import Run
from gpusim.launch.watchers import Watcher, watching
from gpusim.machines import load_machine


@dataclass(frozen=True)
class Verdict:
    status: int
    words: str = ""
    mismatch: str | None = None


def run(
    target: str,
    script_args: list[str],
    settings: list[str],
    machine: str | None,
    on_run: Callable[[Run], None],
) -> Verdict:
    with watching(Watcher(on_run, load_machine(machine) if machine else None)):
        if is_script(target, script_args, settings):
            with simulated_numba():
                return run_script(Path(target), script_args)
        return _run_entry(target, settings, machine)


def is_script(target: str, script_args: list[str], settings: list[str]) -> bool:
    """Or else a catalog entry. Refuses what belongs to the other kind."""
    path = Path(target)
    if loader := {".cu": "load_cuda", ".ptx": "load_ptx"}.get(path.suffix):
        raise LaunchError(
            f"{path.name} needs a script that gives it its arguments: "
            f'gs.{loader}({target!r})["kernel"][grid, block](...)'
        )
    if path.suffix != ".py" and path.name == target:
        if script_args:
            raise LaunchError(f"write --set before each NAME=VALUE, as in --set {script_args[0]}")
        return False
    if settings:
        raise LaunchError("--set is for catalog entries; give a script its arguments after --")
    return True


def parse_settings(settings: list[str]) -> dict[str, str]:
    values = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise LaunchError(f"--set takes NAME=VALUE, not {setting!r}")
        values[key.strip()] = value.strip()
    return values


def _run_entry(name: str, settings: list[str], machine: str | None) -> Verdict:
    from primitives import catalog

    case = catalog.find(name).case(machine, **parse_settings(settings))
    case.run()
    if mismatch := case.mismatch():
        return Verdict(1, f"MISMATCH: {mismatch}.", mismatch)
    return Verdict(0, "The result matches the NumPy reference.")


def run_script(path: Path, args: list[str]) -> Verdict:
    """As `python` would run it."""
    if not path.is_file():
        raise LaunchError(f"there is no script {path}")
    saved = sys.argv, sys.path[:]
    sys.argv, sys.path[:0] = [str(path), *args], [str(path.resolve().parent)]
    try:
        runpy.run_path(str(path.absolute()), run_name="__main__")
    except SystemExit as leaving:
        if isinstance(leaving.code, int | None):
            return Verdict(leaving.code or 0)
        print(leaving.code, file=sys.stderr)
        return Verdict(1)
    except (Error, BrokenPipeError):
        raise
    except Exception as error:
        own = error.__traceback__
        while own and own.tb_frame.f_code.co_filename != str(path.absolute()):
            own = own.tb_next
        traceback.print_exception(type(error), error, own)
        return Verdict(1 if isinstance(error, AssertionError) else 2)
    finally:
        sys.argv, sys.path[:] = saved
    return Verdict(0)
