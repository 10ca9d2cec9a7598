"""Entry points on disk: shared by processes, after a kill, and with nowhere to write."""

import os
import subprocess
import sys

import pytest

PROGRAM = """\
import os, sys
from numba.core import event
from gpusim.native.jit import compiled, entry_point

class Pause(event.Listener):
    def on_start(self, _):
        if "pause" in sys.argv:
            sys.argv.remove("pause")
            print("halfway", flush=True)
            sys.stdin.readline()
    def on_end(self, _):
        pass

@compiled
def twice(n):
    return 2 * n

@entry_point("the toy")
def toy(n):
    return twice(n) + 1

event.register("numba:run_pass", Pause())
print(toy(20))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "toy.py").write_text(PROGRAM)
    children = []

    def call(*args, **variables):
        environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, tmp_path / "toy.py", *args]
        children.append(subprocess.Popen(command, env=environment, text=True, **pipes))
        return children[-1]

    yield call
    for child in children:
        child.kill()
        child.wait()


def test_one_process_compiles_while_others_wait_and_a_killed_one_is_taken_over(start):
    first = start("pause")
    assert first.stdout.readline() == "halfway\n"
    others = [start(), start()]
    for other in others:
        assert "waiting for another process" in other.stderr.readline()
    first.kill()
    results = [other.communicate() for other in others]
    assert [out for out, _ in results] == ["41\n", "41\n"]
    assert sorted("compiling the toy for" in errors for _, errors in results) == [False, True]


def test_with_nowhere_to_write_it_compiles_anyway_and_names_the_remedy(start, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # No folder can be made here or below, even by root.
    out, errors = start(HOME=str(blocked), XDG_CACHE_HOME=str(blocked)).communicate()
    assert out == "41\n"
    assert "set NUMBA_CACHE_DIR" in errors
