import numpy as np
import pytest

import gpusim as gs
from gpusim.errors import Frame
from gpusim.ir.nodes import TRUE, Function, If, Instr, Jump, Loop, Scope, Value, constant
from gpusim.ir.types import F32, I32
from gpusim.ir.verify import verify

STACK = (Frame("kernel.py", 7, "kernel"),)
ONE, EXIT = constant(I32, 1), Jump(None, (), STACK)


def add(a, b, result=None):
    return Instr("add", (a, b), (result or Value(I32),), STACK)


def used_outside_its_arm():
    inner = add(ONE, ONE)
    return [If(TRUE, [inner], [], STACK), add(inner.results[0], ONE), EXIT]


def defined_on_one_way_out():
    scope, late = Scope(), add(ONE, ONE)
    scope.body = [If(TRUE, [Jump(scope, (), STACK)], [], STACK), late, Jump(scope, (), STACK)]
    return [scope, add(late.results[0], ONE), EXIT]


def defined_twice():
    value = Value(I32)
    return [add(ONE, ONE, value), add(ONE, ONE, value), EXIT]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (used_outside_its_arm(), "escaped"),
        (defined_on_one_way_out(), "escaped"),
        (defined_twice(), "second definition"),
        ([add(ONE, constant(F32, 0)), EXIT], "no add for int32, float32, int32"),
        ([Instr("teleport", (), (), STACK), EXIT], "no teleport"),
        ([If(ONE, [], [], STACK), EXIT], "not a bool"),
        ([EXIT, add(ONE, ONE)], "follows a jump"),
        ([Jump(Scope(), (), STACK)], "outside its target"),
        ([Loop([EXIT], (Value(F32),), (ONE,), STACK)], "do not match"),
    ],
)
def test_malformed_functions_are_refused_at_their_line(body, message):
    with pytest.raises(gs.CompileError, match=f"kernel.py:7: .*{message}"):
        verify(Function("kernel", body, []))


def test_the_listings_show_structure_and_lines():
    @gs.kernel
    def count(x, n):
        for _ in range(n):
            x[0] += 1

    run = count[1, 1](np.zeros(1, np.int32), 3)
    line = f"# line {count.__wrapped__.__code__.co_firstlineno + 3}"
    assert run.ir.startswith("kernel count(arg0: uint64")
    assert "loop @" in run.ir
    for listing in (run.ir, str(run.program)):
        assert next(row for row in listing.splitlines() if "store.global.4" in row).endswith(line)
