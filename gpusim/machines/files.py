"""Reading machine files."""

from __future__ import annotations

import dataclasses
import difflib
import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from gpusim.errors import MachineError
from gpusim.machines.machine import Machine, Provenance
from gpusim.machines.parts import Shared
from gpusim.machines.schema import TEXT, Rule, Section, keys_of, one_of, require, shown

FORMAT = 1
STATUSES = ("measured", "documented", "assumed")
_BUILTIN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
_MOST_FILE_BYTES = 1 << 20


def load_machine(spec: str | os.PathLike[str] | Machine) -> Machine:
    """The built-in machine of that name, or the one in that TOML file, which is read each time."""
    if isinstance(spec, Machine):
        return spec
    if isinstance(spec, str) and spec in _BUILTIN:
        return _builtin(spec)
    choices = f"use {', '.join(map(repr, _BUILTIN))}, the path of a TOML file, or a gs.Machine"
    require(isinstance(spec, str | os.PathLike), f"{shown(spec)} is no machine: {choices}")
    path = Path(spec)
    require(
        os.path.isfile(path),  # noqa: PTH113 (Path.is_file raises on an overlong name)
        f"there is no machine or file named {os.fspath(spec)!r}: {choices}",
    )
    return _read(path)


def builtin_machines() -> list[Machine]:
    return [_builtin(name) for name in _BUILTIN]


@cache
def _builtin(name: str) -> Machine:
    return _read(_BUILTIN[name])


def _read(path: Path) -> Machine:
    try:
        require(path.stat().st_size <= _MOST_FILE_BYTES, "a machine file is at most 1 MiB")
        return _machine(_parse(path), path)
    except OSError as error:
        raise MachineError(f"{path}: cannot be read: {error.strerror}") from None
    except MachineError as error:
        raise MachineError(f"{path}: {error}") from None


def _parse(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise MachineError(f"is not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise MachineError(f"is not valid TOML: {error}") from None


def _machine(table: dict[str, Any], path: Path) -> Machine:
    version = table.pop("format", None)
    require(version is not None, f"format is missing: start the file with `format = {FORMAT}`")
    require(
        type(version) is not int or version <= FORMAT,
        f"format is {shown(version)}, but this gpusim reads format {FORMAT}: upgrade gpusim",
    )
    _expect("format", one_of(FORMAT), version)
    sources = table.pop("sources", {})
    require(isinstance(sources, dict), "sources must be a table of names and descriptions")
    for name, source in sources.items():
        _expect(f"sources.{name!r}", TEXT, source)

    base = None
    table.setdefault("name", path.stem)
    if "base" in table:
        _expect("base", one_of(*_BUILTIN), table["base"])
        base = _builtin(table.pop("base"))
        table.setdefault("description", f"{base.name}, with changes")
        table.setdefault("timing_note", f"Cycles rest on {base.name}'s figures, with changes.")
    reader = _Reader(sources, base)
    machine: Machine = reader.section(Machine, table, base, "")
    return dataclasses.replace(machine, provenance=tuple(reader.provenance.values()))


def _expect(key: str, rule: Rule, value: Any) -> None:
    require(rule.accepts(value), f"{key} must be {rule.wanted}, not {shown(value)}")


class _Reader:
    """Builds sections from a file's tables, and notes where each figure came from."""

    def __init__(self, sources: dict[str, str], base: Machine | None) -> None:
        self.sources = sources
        self.provenance = {each.key: each for each in base.provenance} if base else {}

    def section(
        self, kind: Any, table: Any, base: Section | None, prefix: str, **given: Any
    ) -> Any:
        require(isinstance(table, dict), f"{prefix[:-1]} must be a table, [{prefix[:-1]}]")
        keys = {key: expected for key, expected in keys_of(kind).items() if key not in given}
        for key in table:
            if key not in keys:
                raise MachineError(_unknown_key(prefix, key, list(keys)))
        values = dict(given)
        for key, expected in keys.items():
            inherited = getattr(base or kind, key, None)  # the class holds any default
            require(key in table or inherited is not None, f"{prefix}{key} is missing")
            if isinstance(expected, Rule):
                values[key] = self.figure(prefix + key, table[key]) if key in table else inherited
                continue
            implied = {}
            if expected is Shared:
                _expect("warp_size", one_of(32, 64), values["warp_size"])
                implied["lanes"] = values["warp_size"]
            inner = table.get(key, {})
            values[key] = self.section(expected, inner, inherited, f"{prefix}{key}.", **implied)
        try:
            return kind(**values)
        except MachineError as error:
            raise MachineError(f"{prefix}{error}") from None

    def figure(self, key: str, entry: Any) -> Any:
        """The value of `{ value = 32, measured = "source" }`, or of a bare `32`."""
        if isinstance(entry, str):
            return entry
        if not isinstance(entry, dict):
            entry = {"value": entry, "assumed": "given without a source"}
        marks = [mark for mark in entry if mark != "value"]
        require(
            "value" in entry and len(marks) == 1 and marks[0] in STATUSES,
            f"{key} must have `value` and one of {', '.join(STATUSES)}, not {shown(list(entry))}",
        )
        source = entry[marks[0]]
        _expect(f"{key}.{marks[0]}", TEXT, source)
        self.provenance[key] = Provenance(key, marks[0], self.sources.get(source, source))
        return entry["value"]


def _unknown_key(prefix: str, key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key, known, n=1)
    hint = f"did you mean {prefix}{close[0]}?" if close else f"the keys are {', '.join(known)}"
    return f"{prefix + key!r} is not a key; {hint}"
