"""Running what the user names: a catalog entry or a script."""

from __future__ import annotations

import runpy
import sys
import traceback
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpusim.cli.output import BAD_INPUT, FINDING, FINE
from gpusim.errors import CompileError, Error, LaunchError, is_library
from gpusim.foreign import simulated_numba
from gpusim.launch.run import Run
from gpusim.launch.watchers import Watcher, watching
from gpusim.machines import load_machine

_LOADERS = {".cu": "load_cuda", ".ptx": "load_ptx"}


@dataclass(frozen=True)
class Verdict:
    status: int
    words: str = ""
    mismatch: str | None = None


@dataclass(frozen=True)
class Target:
    """As the command line gives it."""

    name: str
    script_args: Sequence[str] = ()
    settings: Sequence[str] = ()
    machine: str | None = None
    launch: int | None = None  # from 1
    block: Any = None

    @property
    def is_saved_trace(self) -> bool:
        """For the commands that take one, any file but a script is."""
        path = Path(self.name)
        is_file = path.name != self.name or bool(path.suffix) or path.is_file()
        return is_file and path.suffix.lower() not in (".py", *_LOADERS)

    @property
    def script(self) -> Path | None:
        """None for a catalog entry. Refuses what belongs to the other kind, or to neither."""
        path = Path(self.name)
        if loader := _LOADERS.get(path.suffix.lower()):
            raise LaunchError(
                f"{path.name} needs a script that gives it its arguments: "
                f'gs.{loader}({self.name!r})["kernel"][grid, block](...)'
            )
        if path.suffix and path.is_file() and zipfile.is_zipfile(path):
            raise LaunchError(f"{path} is no script; a saved trace is for step, plot and report")
        if path.suffix.lower() != ".py" and path.name == self.name:
            if self.script_args:
                first = self.script_args[0]
                raise LaunchError(f"write --set before each NAME=VALUE, as in --set {first}")
            return None
        if self.settings:
            raise LaunchError("--set is for catalog entries; give a script its arguments after --")
        return path

    def with_values(self, values: Mapping[str, Any]) -> Target:
        """A script gets each in place of `{NAME}` in its arguments, or else as `--NAME=VALUE`."""
        if self.is_saved_trace or not self.script:
            settings = (f"{name}={value}" for name, value in values.items())
            return replace(self, settings=[*self.settings, *settings])
        args = list(self.script_args)
        for name, value in values.items():
            filled = [arg.replace(f"{{{name}}}", str(value)) for arg in args]
            args = filled if filled != args else [*args, f"--{name}={value}"]
        return replace(self, script_args=args)

    def run(self, on_run: Callable[[Run], None] = lambda run: None) -> Verdict:
        with watching(Watcher(on_run, load_machine(self.machine) if self.machine else None)):
            if script := self.script:
                with simulated_numba():
                    return run_script(script, self.script_args)
            return self._run_entry()

    def _run_entry(self) -> Verdict:
        from primitives import catalog

        if self.name not in catalog.ENTRIES and Path(f"{self.name}.py").is_file():
            raise LaunchError(f"the catalog has no entry {self.name!r}; write {self.name}.py")
        case = catalog.find(self.name).case(self.machine, **parse_settings(self.settings))
        case.run()
        if mismatch := case.mismatch():
            return Verdict(FINDING, f"MISMATCH: {mismatch}.", mismatch)
        return Verdict(FINE, "The result matches the NumPy reference.")

    def missing_launch(self, count: int) -> LaunchError:
        made = f"{count} launch{'es' * (count != 1)}"
        return LaunchError(f"{self.name} made {made}, so there is no launch {self.launch or 1}")


def parse_settings(settings: Sequence[str]) -> dict[str, str]:
    values = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals:
            raise LaunchError(f"--set takes NAME=VALUE, not {setting!r}")
        values[key.strip()] = value.strip()
    return values


def _note_line(error: LaunchError, folder: Path) -> None:
    """A script may make many launches, so say which of its lines was refused."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if Path(f.filename).parent == folder and not is_library(f.filename)]
    if own and not isinstance(error, CompileError):
        error.add_note(f"  at {own[-1].filename}:{own[-1].lineno}: {own[-1].line}")


def find_script(path: Path) -> Path:
    if not path.is_file():
        raise LaunchError(f"there is no script {path}")
    return path.absolute()


def run_script(path: Path, args: Sequence[str]) -> Verdict:
    """As `python` would run it."""
    saved, file = (sys.argv, sys.path[:]), find_script(path)
    sys.argv, sys.path[:0] = [str(path), *args], [str(path.resolve().parent)]
    try:
        runpy.run_path(str(file), run_name="__main__")
    except SystemExit as leaving:
        if isinstance(leaving.code, int | None):
            return Verdict(leaving.code or FINE)
        print(leaving.code, file=sys.stderr)
        return Verdict(FINDING)
    except LaunchError as error:
        _note_line(error, file.parent)
        raise
    except (Error, BrokenPipeError):
        raise
    except Exception as error:
        own = error.__traceback__
        while own and own.tb_frame.f_code.co_filename != str(file):
            own = own.tb_next
        traceback.print_exception(type(error), error, own)
        return Verdict(FINDING if isinstance(error, AssertionError) else BAD_INPUT)
    finally:
        sys.argv, sys.path[:] = saved
    return Verdict(FINE)
