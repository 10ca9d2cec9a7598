"""Tracing branches, and the jumps that `break`, `continue` and `return` make.

A jump is a Python exception. If no run-time branch lies between it and its target, it just
unwinds. Otherwise it is written into the IR with a snapshot of the state, and the target merges
the snapshots of all the paths that reach it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn

from gpusim.errors import CompileError
from gpusim.ir.details import Report
from gpusim.ir.nodes import FALSE, If, Instr, Jump, Node, Scope
from gpusim.lang import aliases, heap, text
from gpusim.lang.functions import truth
from gpusim.lang.heap import Snapshot
from gpusim.lang.merge import Merge
from gpusim.lang.tracer import current
from gpusim.lang.unknown import Unknown

Body = Callable[[], Any]

_JUMP_COST = 3  # instructions that take as long to trace


@dataclass
class Path:
    """One way of reaching a target. Its jump is the last of `nodes`."""

    nodes: list[Node]
    jump: Jump
    state: Snapshot
    value: Any
    links: list[aliases.Link]


@dataclass(eq=False)
class Target:
    """The end of a branch, trip, loop or call."""

    scope: Scope | None = field(default_factory=Scope)  # None at the end of the kernel
    paths: list[Path] = field(default_factory=list)
    reached: bool = False  # at run time


@dataclass(eq=False)
class Call:
    """A device function in progress."""

    roots: list[Any]  # reach its variables
    arguments: list[Any]
    targets: list[Target] = field(default_factory=list)  # those that are open
    loops: list[tuple[Target, Target]] = field(default_factory=list)  # for `break` and `continue`
    watched: list[Snapshot] = field(default_factory=list)  # from before each open branch and loop


class Leave(BaseException):
    """Unwinds to `target`. With None, no thread gets any further on this path."""

    def __init__(self, target: Target | None, value: Any = None) -> None:
        self.target, self.value = target, value


def current_call() -> Call:
    call: Call = current().calls[-1]
    return call


def snapshot(*more: Any) -> Snapshot:
    call = current_call()
    linked = [contents.holder for link in current().links for contents in link.last]
    roots = [*call.roots, *call.arguments, *more, *linked]
    return heap.snapshot(roots, current().inert, call.watched)


def is_conditional() -> bool:
    """Whether some threads may not get here."""
    calls = current().calls
    return any(call.watched or any(t.reached for t in call.targets) for call in calls)


@contextmanager
def pushed(stack: list[Any], item: Any) -> Iterator[None]:
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


def jump(leaving: Leave) -> None:
    """Write a jump that only some threads take."""
    tracer, target = current(), leaving.target
    if target is None:
        return
    aliases.pass_on_changes()
    tracer.count_instructions(_JUMP_COST)
    target.reached = True
    node = Jump(target.scope, (), tracer.stack())
    tracer.nodes.append(node)
    if target.scope:
        state = snapshot(leaving.value)
        target.paths.append(Path(tracer.nodes, node, state, leaving.value, list(tracer.links)))
    elif leaving.value is not None:
        raise CompileError("a kernel returns nothing; store its result in an array")


def follow(body: Body, target: Target) -> Leave:
    """Trace `body`, and say how it ends. If it runs out, that is at `target`."""
    try:
        return Leave(target, body())
    except Leave as leaving:
        return leaving.with_traceback(None)
    except (IndexError, ZeroDivisionError) as error:
        if not is_conditional():
            raise
        # Python raises it for constants, but it is a fault only if some thread gets here.
        tracer, stack = current(), current().stacks.where_raised(error)
        kind = "out-of-bounds" if isinstance(error, IndexError) else "division-by-zero"
        report = Report(kind, (f"{type(error).__name__}: {error}",))
        tracer.nodes += [Instr("check", (FALSE,), (), stack, report), Jump(None, (), stack)]
        return Leave(None)


def enclose(target: Target, body: Body, leaves_call: bool = False) -> Any:
    """Trace `body`, and give the value with which it reaches `target`."""
    tracer = current()
    outer, start = tracer.nodes, len(tracer.nodes)
    with pushed(current_call().targets, target):
        leaving = follow(body, target)
        if not target.reached and target.scope:
            if leaving.target is target:
                return leaving.value
            raise leaving
        inner = outer[start:]
        del outer[start:]
        with tracer.writing(inner):
            jump(leaving)
    if target.scope is None:
        outer += inner
        raise Leave(None)
    target.scope.body = inner
    outer.append(target.scope)
    return _arrive(target, target.scope, leaves_call)


def _arrive(target: Target, scope: Scope, leaves_call: bool) -> Any:
    paths = target.paths
    links = aliases.surviving([path.links for path in paths])
    if len(paths) == 1:
        heap.restore(paths[0].state)
        aliases.rebase(links)
        return paths[0].value
    merge = Merge([path.state for path in paths])
    value = merge.join([path.value for path in paths], (), "the value")
    adopt(merge, links, value, leaves_call)
    scope.values = tuple(phi.value for phi in merge.phis)
    for index, path in enumerate(paths):
        path.nodes.pop()
        with current().writing(path.nodes):
            path.jump.args = tuple(phi.incoming(index) for phi in merge.phis)
        path.nodes.append(path.jump)
    return value


def adopt(
    merge: Merge, links: list[aliases.Link], value: Any = None, leaves_call: bool = False
) -> None:
    """Make the merged state the present one."""
    state = merge.state()
    heap.restore(state)
    aliases.rebase(links)
    if not (merge.copies or merge.resized):
        return
    tracer = current()
    held = [value, *(root for call in tracer.calls[:-1] for root in call.roots)]
    resized = {id(contents.holder) for contents in merge.resized}
    why = (
        f"a list or dict changes length inside the run-time branch or loop at line "
        f"{merge.frame.line}; give it its final length before that, or unroll with gs.unroll"
    )
    for contents in state.values():
        if contents.kind == heap.VARIABLE and contents.values and id(contents.values[0]) in resized:
            is_own = contents.holder in (current_call().roots[0].__closure__ or ())
            if is_own and id(contents.holder) not in tracer.outside:
                contents.holder.cell_contents = Unknown(why)
    reachable = heap.snapshot(held + ([] if leaves_call else current_call().roots), tracer.inert)
    if resized & (reachable.keys() | heap.snapshot(current_call().arguments, tracer.inert).keys()):
        raise CompileError(why)

    def path_taken() -> aliases.Chosen:
        number = merge.join(range(len(merge.paths)), (), "the path")
        return lambda path: (number == path).value

    aliases.link(merge, reachable, None if merge.carried else path_taken)


def branch(condition: Any, then: Body | None, otherwise: Body | None) -> Any:
    """An `if`, or a conditional expression."""
    test = truth(condition)
    if isinstance(test, bool):
        arm = then if test else otherwise
        return arm() if arm else None
    tracer, call, end = current(), current_call(), Target()
    aliases.pass_on_changes()
    node = If(test.value, [], [], tracer.stack())

    def arms() -> NoReturn:
        tracer.nodes.append(node)
        before, links = snapshot(then, otherwise), list(tracer.links)
        with pushed(call.watched, before):
            for nodes, arm in ((node.then, then), (node.otherwise, otherwise)):
                with tracer.writing(nodes):
                    jump(follow(arm or _nothing, end))
                if arm:
                    heap.restore(before)
                    aliases.rebase(links)
        raise Leave(None)

    return enclose(end, arms)


def _nothing() -> None:
    pass


def call(body: Body) -> Any:
    """The body of a device function."""
    tracer = current()
    cells = [heap.read(cell, heap.VARIABLE) for cell in body.__closure__ or ()]
    with pushed(tracer.calls, Call([body], [cell.values for cell in cells])):
        is_kernel = len(tracer.calls) == 2 and body.__code__ in tracer.calls[0].arguments
        value = enclose(Target(None if is_kernel else Scope()), body, leaves_call=True)
    for link in tracer.links:
        link.depth = min(link.depth, len(tracer.calls))
    return value


def leave_function(value: Any = None) -> NoReturn:
    raise Leave(current_call().targets[0], value)


def fail(kind: str, message: str, holds: Any = False) -> None:
    """A fault in the threads that get here and for which `holds` is false."""
    tracer = current()
    tracer.check(FALSE if holds is False else holds.value, kind, *text.template(message))
    if holds is False:
        tracer.nodes.append(Jump(None, (), tracer.stack()))
        raise Leave(None)
