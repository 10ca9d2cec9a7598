"""Keeping an object that was chosen at run time in step with those that it was chosen from.

`windows[k % 2]` is traced as a new object, a *stand-in*, whose numbers are selected from both
windows. After each statement a change to either side is passed on to the other. Where the choice
was made on an earlier trip or in a closed branch, the other side becomes `Unknown` instead.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpusim.errors import CompileError, Stack, user_frame
from gpusim.ir.nodes import Value
from gpusim.lang import heap, unknown
from gpusim.lang.heap import Contents, Snapshot
from gpusim.lang.merge import Merge
from gpusim.lang.tracer import current

Chosen = Callable[[int], Value]
"""Whether the option at this position was the one chosen."""


def _contents(holder: Any) -> Contents:
    """An object's include the numbers that it still inherits from its class."""
    contents = heap.read(holder, heap.kind_of(holder))
    if contents.kind != heap.ATTRIBUTES:
        return contents
    inherited = (item for cls in type(holder).__mro__[::-1] for item in vars(cls).items())
    entries = {k: v for k, v in inherited if type(v) in (bool, int, float) and k[:2] != "__"}
    entries.update(zip(contents.keys, contents.values, strict=True))
    return contents._replace(keys=tuple(entries), values=tuple(entries.values()))


@dataclass(eq=False)
class Link:
    stand_in: Any
    originals: list[tuple[int, Any]]  # each with its position among the options
    chosen: Chosen | None
    stack: Stack
    depth: int  # of the call whose statement may still hold the stand-in
    twinned: bool  # another stand-in may be the same object
    last: list[Contents] = field(default_factory=list)

    def read(self) -> list[Contents]:
        return [_contents(self.stand_in), *(_contents(each) for _, each in self.originals)]

    def pass_on(self) -> bool:
        """Whether there was a change."""
        pairs = list(zip(self.last, self.read(), strict=True))
        changed = [index for index, (old, new) in enumerate(pairs) if not old.same(new)]
        if not changed:
            return False
        resized = any(
            (old.keys, len(old.values)) != (new.keys, len(new.values)) for old, new in pairs
        )
        if resized or (changed[0] == 0 and (len(changed) > 1 or self.twinned)):
            raise CompileError(self._refusal(), self.stack)
        for index, (position, original) in enumerate(self.originals, 1):
            if changed == [0]:
                self._copy_changes(*pairs[0], original, position)
            elif index in changed:
                self._copy_changes(*pairs[index], self.stand_in, position)
        self.last = self.read()
        return True

    def _copy_changes(self, old: Contents, new: Contents, target: Any, position: int) -> None:
        now = _contents(target)
        keys = new.keys or range(len(new.values))
        values = dict(zip(now.keys or keys, now.values, strict=True))
        for key, before, after in zip(keys, old.values, new.values, strict=True):
            if after is before or key not in values:
                continue
            if self.chosen and unknown.Unknown not in (type(after), type(values[key])):
                values[key] = choose([self.chosen(position)], [after, values[key]])
            elif type(values[key]) is not unknown.Unknown:
                values[key] = unknown.Unknown(self._refusal())
        heap.write(now._replace(values=tuple(values.values())))

    def _refusal(self) -> str:
        return (
            f"line {user_frame(self.stack).line} chooses between {type(self.stand_in).__name__} "
            "objects at run time, and one of them is changed later in a way that cannot be "
            "followed; choose again where it is changed, or change each inside its own branch"
        )


def pass_on_changes() -> None:
    while any([link.pass_on() for link in current().links]):  # noqa: C419 (every link must act)
        pass


def rebase(links: list[Link]) -> None:
    """Make these the links. The state has been put back or merged, and all are in step."""
    current().links = list(links)
    for link in links:
        link.last = link.read()


def end_statement() -> None:
    tracer = current()
    if tracer.links:
        pass_on_changes()
        reachable = heap.snapshot([root for c in tracer.calls for root in c.roots], tracer.inert)
        depth = len(tracer.calls)
        tracer.links = [k for k in tracer.links if k.depth < depth or id(k.stand_in) in reachable]


def surviving(paths: list[list[Link]]) -> list[Link]:
    """The links where paths meet. A stand-in that some path lacks has been merged into another."""
    return [link for link in paths[0] if all(link in links for links in paths[1:])]


def _live_sources(original: Any, reachable: Snapshot) -> Iterator[Any]:
    """`original` if it is still in use, and otherwise those in use that it stood in for."""
    pending, seen = [original], set()
    while pending:
        each = pending.pop()
        if id(each) in reachable:
            yield each
        elif id(each) not in seen:
            seen.add(id(each))
            pending += current().stand_ins.get(id(each), (None, ()))[1]


def link(merge: Merge, reachable: Snapshot, choice: Callable[[], Chosen] | None) -> None:
    """Link each of a merge's stand-ins whose originals are still in use."""
    tracer, copies = current(), merge.copies.values()
    uses = Counter((at, id(each)) for _, originals in copies for at, each in enumerate(originals))
    for stand_in, originals in copies:
        live = [
            (at, s) for at, each in enumerate(originals) for s in _live_sources(each, reachable)
        ]
        unseen = [(at, id(each)) for at, each in enumerate(originals) if id(each) not in reachable]
        shared = any(uses[use] > 1 for use in unseen)
        if (live or shared) and not heap.is_frozen(type(stand_in)):
            direct = not shared and all(originals[at] is each for at, each in live)
            chosen = choice() if choice and direct else None
            made = Link(stand_in, live, chosen, tracer.stack(), len(tracer.calls), shared)
            made.last = made.read()
            tracer.links.append(made)


def choose(conditions: list[Value], options: Sequence[Any]) -> Any:
    """The option whose condition holds, or else the last. At most one condition holds."""
    tracer, merge = current(), Merge()
    result = merge.join(options, (), "the value")
    if type(result) is unknown.Unknown:
        unknown.refuse(result)
    for phi in merge.phis:
        value = phi.incoming(len(conditions))
        for path in reversed(range(len(conditions))):
            value = tracer.compute("select", conditions[path], phi.incoming(path), value)
        tracer.emit("move", (value,), (phi.value,))

    def chosen(position: int) -> Value:
        if position < len(conditions):
            return conditions[position]
        others = conditions[0]
        for condition in conditions[1:]:
            others = tracer.compute("or", others, condition)
        return tracer.negate(others)

    if merge.copies:
        link(merge, heap.snapshot(options, tracer.inert), lambda: chosen)
    return result
