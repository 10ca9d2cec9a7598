"""The examples run, and the tutorial's commands print what it shows."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.name)
def test_an_example_matches_its_own_reference(script):
    assert "expected" in runpy.run_path(str(script), run_name="__main__")


def pattern_of(shown):
    """`...` stands for any lines, a line may wrap anywhere, and cycles may be other numbers."""
    parts = []
    for line in filter(None, shown.splitlines()):
        words = r"\s+".join(map(re.escape, line.split()))
        if "cycles" in line:
            words = re.sub(r"\d(\d|,|\\\.)*\d", r"[\\d,.]+", words)
        parts.append(".*?" if line == "..." else words)
    return re.compile(r"\s*".join(["", *parts, ""]), re.S)


def apply(diff, path):
    old, new = (
        "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != other)
        for other in "+-"
    )
    source = path.read_text(encoding="utf-8")
    assert source.count(old) == 1
    path.write_text(source.replace(old, new), encoding="utf-8")


def output_of(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # An edit may keep a file's size and second, and so go unnoticed by Python's cache.
    environment = os.environ | {"PATH": path, "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        f"{command} 2>&1", shell=True, cwd=folder, env=environment, capture_output=True, text=True
    )
    return done.stdout.replace(str(folder), "/tmp/tutorial")


def test_the_tutorial_from_start_to_end(tmp_path):
    folder = shutil.copytree(EXAMPLES / "tutorial", tmp_path / "tutorial")
    sources = "".join(path.read_text(encoding="utf-8") for path in folder.glob("*.py"))
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```(py|diff|console)\n(.*?)^```", page, re.S | re.M)
    assert {kind for kind, _ in blocks} == {"py", "diff", "console"}
    for kind, text in blocks:
        if kind == "py":
            assert text in sources
        elif kind == "diff":
            apply(text, folder / "transpose.py")
        else:
            for exchange in re.split(r"^\$ ", text, flags=re.M)[1:]:
                command, _, shown = exchange.partition("\n")
                printed = output_of(command, folder)
                assert pattern_of(shown).fullmatch(printed), f"$ {command}\n{printed}"
