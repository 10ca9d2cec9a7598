"""The catalog is clean, and would not be without any one of its barriers and waits."""

import ast
from collections import defaultdict
from functools import cache

import pytest

import gpusim as gs
from gpusim.lang.tracer import Tracer
from primitives import catalog
from tests.support import ROOT

ORDERING_OPS = {"barrier", "sync_warp", "async_wait"}
ORDERING_CALLS = {"barrier", "sync_warp", "cp_async_wait"}
CASES = [
    (entry, machine, settings)
    for entry in catalog.ENTRIES.values()
    for machine in map(gs.load_machine, ("h100", "mi300x"))
    if entry.runs_on(machine)
    for settings in entry.variants or [{}]
]


def calls_in_the_source():
    for path in sorted((ROOT / "primitives").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            function = node.func if isinstance(node, ast.Call) else None
            if getattr(function, "attr", getattr(function, "id", "")) in ORDERING_CALLS:
                yield pytest.param((str(path), node.lineno), id=f"{path.stem}:{node.lineno}")


@cache
def cases_by_line():
    """Running each case with the checks on also shows that it is clean."""
    found = defaultdict(list)
    for entry, machine, settings in CASES:
        program = entry.case(machine, **settings).run(timing=False).program
        stacks = [each.stack for each in program.instructions if each.op in ORDERING_OPS]
        for line in {frame[:2] for stack in stacks for frame in stack}:
            found[line].append((entry, machine, settings))
    return found


def test_the_catalog_is_clean():
    assert cases_by_line()


@pytest.mark.parametrize("line", list(calls_in_the_source()))
def test_removing_it_is_reported(line, monkeypatch):
    cases, emit = cases_by_line()[line], Tracer.emit
    assert cases, "no variant in the catalog reaches this line"

    def emit_without_it(tracer, op, *args, **keywords):
        if op not in ORDERING_OPS or all(frame[:2] != line for frame in tracer.stack()):
            emit(tracer, op, *args, **keywords)

    monkeypatch.setattr(Tracer, "emit", emit_without_it)
    with pytest.raises(gs.KernelError) as caught:
        for entry, machine, settings in cases:
            entry.case(machine, **settings).run(timing=False)
    assert caught.value.findings[0].kind == "race"
