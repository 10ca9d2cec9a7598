"""The stepper's state, and its commands. They have pdb's names."""

from __future__ import annotations

import difflib
import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from gpusim.cli.stepper import breakpoints, views
from gpusim.cli.stepper.breakpoints import Breakpoint
from gpusim.cli.stepper.cursor import Cursor, Timeline
from gpusim.cli.stepper.expressions import Expression, Names
from gpusim.cli.subjects import Subject, position
from gpusim.errors import Error, Frame, TraceError, printable
from gpusim.trace.header import linear
from gpusim.trace.history import History
from gpusim.trace.variables import show

COMMANDS: dict[str, Callable[[Session, str], str]] = {}
_HELP: list[tuple[str, str]] = []
_LISTED = 11  # lines
_ANY_DEPTH = 1 << 30


def command[F: Callable[..., str]](
    names: str, usage: str = "", reverse: str = ""
) -> Callable[[F], F]:
    """Register a method under its names. One with `reverse` names also takes a direction."""

    def register(method: F) -> F:
        forward = functools.partial(method, direction=1) if reverse else method
        COMMANDS.update(dict.fromkeys(names.split(), forward))
        COMMANDS.update(dict.fromkeys(reverse.split(), functools.partial(method, direction=-1)))
        backwards = f" (backwards: {', '.join(reverse.split())})" * bool(reverse)
        _HELP.append((f"{', '.join(names.split())} {usage}", f"{method.__doc__}{backwards}"))
        return method

    return register


def _count(text: str, default: int = 1) -> int:
    if text and not (text.isdecimal() and len(text) < 12):
        raise TraceError(f"a whole number is needed here, not {text!r}")
    return int(text) if text else default


class Session:
    def __init__(self, subject: Subject, block: Any = None, thread: Any = None) -> None:
        self.subject, self.trace = subject, subject.trace
        self.breakpoints: dict[int, Breakpoint] = {}
        self.up = 0  # calls above the innermost
        self.finished = False
        self._numbers = itertools.count(1)
        self._last_command, self._pace = "", "next"
        self._record = subject.record and functools.lru_cache(maxsize=2)(subject.record)
        self._timeline_of = functools.lru_cache(maxsize=8)(Timeline)
        if self.trace.header.faults and block is None and thread is None:
            self.greeting = self.fault("")
        else:
            first = self.trace.blocks[0] if block is None else block
            self.cursor = Cursor(self._timeline(first, thread or 0), 0).end(-1)
            self.greeting = self._arrive(self.cursor, views.who(self.cursor))

    def _timeline(self, block: Any, thread: Any) -> Timeline:
        index = linear(block, self.trace.header.grid, "block")
        thread = linear(thread, self.trace.header.block, "thread")
        trace = self.subject.trace
        if index not in trace.blocks and self._record:
            trace = self._record(index)
        history: History = trace.thread(index, thread)
        return self._timeline_of(history)

    @property
    def frame(self) -> Frame:
        return self.cursor.frame(self.up)

    def execute(self, line: str) -> str:
        """Run a command, and give its answer. An empty line repeats the last."""
        line = self._last_command = line.strip() or self._last_command
        name, argument = [*line.split(maxsplit=1), "", ""][:2]
        try:
            with np.errstate(all="ignore"):  # as on a GPU, the user's expressions wrap silently
                if name in COMMANDS:
                    return printable(COMMANDS[name](self, argument))
                return printable(self._bare_expression(line, name)) if line else ""
        except Error as error:
            return printable(f"*** {error}")

    def _bare_expression(self, line: str, name: str) -> str:
        try:
            return self.print(line.removeprefix("!"))
        except TraceError as error:
            close = difflib.get_close_matches(name, COMMANDS, n=1)
            hint = f"did you mean {close[0]}?" if close else "help lists the commands"
            raise TraceError(f"{error}. If {name} is meant as a command, {hint}") from None

    def _arrive(self, cursor: Cursor, *news: str, up: int = 0) -> str:
        self.cursor, self.trace, self.up = cursor, cursor.trace, up
        is_end = cursor.at_line and cursor.stop and cursor.stop.is_end
        return "\n".join([*news, *["--End of the kernel--"] * bool(is_end), self.here])

    @property
    def here(self) -> str:
        lines = [f"> {views.place(self.frame)}", f"-> {self.trace.header.text(self.frame)}"]
        return "\n".join(
            lines + [f"=> {views.instruction(self.cursor)}"] * (not self.cursor.at_line)
        )

    def _run_out(self, direction: int) -> str:
        end = self.cursor.end(direction)
        news = "The thread starts here." if direction < 0 else "The thread has finished."
        if direction > 0 and not (len(end.history) and end.history[-1].op == "exit"):
            faults = self.trace.header.faults
            news = "The trace reached its limit here."
            if faults and not self.trace.header.full:
                news = f"The launch stopped here. {faults[0].kind}: {faults[0].message}"
        return self._arrive(end, news, up=end.library_calls)

    def _move(self, events: Any, direction: int, count: str) -> str:
        found, steps = self.cursor.beyond(events, direction), _count(count)
        if steps > len(found):
            return self._run_out(direction)
        return self._arrive(self.cursor.at(found[steps - 1]) if steps else self.cursor)

    @command("next n", "[COUNT]", reverse="rnext rn")
    def next(self, count: str, direction: int) -> str:
        """Go to the next line, over calls"""
        self._pace = "next"
        return self._move(
            self.cursor.lines_within(len(self.cursor.stack) - self.up), direction, count
        )

    @command("step s", "[COUNT]", reverse="rstep rs")
    def step(self, count: str, direction: int) -> str:
        """Go to the next line, into functions and primitives"""
        self._pace = "step"
        return self._move(self.cursor.lines_within(_ANY_DEPTH), direction, count)

    @command("stepi si", "[COUNT]", reverse="rstepi rsi")
    def stepi(self, count: str, direction: int) -> str:
        """Go to the next instruction"""
        self._pace = "stepi"
        return self._move(self.cursor.timeline.instructions, direction, count)

    @command("back", "[COUNT]")
    def back(self, count: str) -> str:
        """Go backwards, at the pace of the last next, step or stepi"""
        return COMMANDS[f"r{self._pace}"](self, count)

    @command("return r finish", reverse="rreturn rr")
    def leave(self, _: str, direction: int) -> str:
        """Go on until this function has returned"""
        return self._move(
            self.cursor.lines_within(len(self.cursor.stack) - self.up - 1), direction, ""
        )

    @command("until unt", "[LINE]")
    def until(self, line: str) -> str:
        """Go on to a later line of this function, as after a loop"""
        cursor, least = self.cursor, _count(line, self.frame.line + 1)
        depth = len(cursor.stack) - self.up
        stacks = self.trace.header.stacks
        later = [len(s) < depth or (len(s) == depth and s[-1].line >= least) for s in stacks]
        return self._move(
            cursor.timeline.lines[np.array(later)[cursor.history.stops.stacks]], 1, ""
        )

    @command("continue cont c", reverse="rcontinue rc")
    def resume(self, _: str, direction: int) -> str:
        """Go on to a breakpoint"""
        hits = [
            (direction * (there.row - 0.5 * there.at_line), direction * there.event, number, there)
            for number, each in self.breakpoints.items()
            if (there := each.find(self.cursor, direction, self._timeline))
        ]
        if not hits:
            return self._run_out(direction)
        number, there = min(hits)[2:]
        if (hit := self.breakpoints[number]).temporary:
            del self.breakpoints[number]
        news = f"Breakpoint {number}, {hit.text}, in {views.who(there)}"
        return self._arrive(there, news, up=0 if there.at_line else there.library_calls)

    @command("restart run")
    def restart(self, _: str) -> str:
        """Go to the thread's first line"""
        return self._arrive(self.cursor.end(-1))

    @command("fault", "[NUMBER]")
    def fault(self, number: str) -> str:
        """Go to a finding. A race has two sides, each with a number"""
        trace = self.subject.trace
        faults, index = trace.header.faults, _count(number) - 1
        if not 0 <= index < len(faults):
            raise TraceError(
                f"the findings of this launch are numbered 1 to {len(faults)}"
                if faults
                else "this launch has no finding"
            )
        fault = faults[index]
        there = Cursor(self._timeline(fault.block, fault.thread), 0).at_fault(fault)
        news = f"Fault {index + 1} of {len(faults)}, {fault.kind}: {fault.message}"
        if there.trace.header.full and not fault.is_endless:
            news += f"\nThe trace stops here, at its limit of {len(there.trace):,} instructions."
        return self._arrive(there, news, views.who(there), up=there.library_calls)

    def _add(self, breakpoint: Breakpoint) -> str:
        self.breakpoints[number := next(self._numbers)] = breakpoint
        return f"Breakpoint {number} at {breakpoint.text}"

    @command("break b", "WHERE[, CONDITION]")
    def set_break(self, where: str) -> str:
        """Break at a line, file:line or function, as in b 12 block 1 thread 37 or b if x > 3"""
        if not where:
            listed = (f"{number}  {each.text}" for number, each in self.breakpoints.items())
            return "\n".join(listed) or "There is no breakpoint."
        return self._add(breakpoints.on_line(where, self.cursor, self.up))

    @command("tbreak", "WHERE")
    def set_temporary_break(self, where: str) -> str:
        """Break once"""
        made = breakpoints.on_line(where, self.cursor, self.up)
        made.temporary = True
        return self._add(made)

    @command("watch", "ELEMENT")
    def watch(self, element: str) -> str:
        """Break when any recorded thread writes an element, as in watch tile[3, 4]"""
        return self._add(breakpoints.on_element(element, self.cursor, self.up))

    @command("awatch", "ELEMENT")
    def watch_accesses(self, element: str) -> str:
        """Break when one reads or writes it"""
        return self._add(breakpoints.on_element(element, self.cursor, self.up, on_reads=True))

    @command("clear cl", "[NUMBER ...]")
    def clear(self, numbers: str) -> str:
        """Remove some breakpoints, or all"""
        chosen = list(dict.fromkeys(map(_count, numbers.split()))) or list(self.breakpoints)
        if missing := [number for number in chosen if number not in self.breakpoints]:
            raise TraceError(f"there is no breakpoint {missing[0]}")
        return "\n".join(
            f"Deleted breakpoint {n} at {self.breakpoints.pop(n).text}" for n in chosen
        )

    def switch(self, block: Any, thread: Any) -> str:
        there = self.cursor.in_thread(self._timeline(block, thread))
        return self._arrive(
            there, views.who(there), up=self.up * (there.stack == self.cursor.stack)
        )

    @command("thread", "[THREAD]")
    def thread(self, which: str) -> str:
        """Switch to a thread of this block: 37, or x,y,z"""
        if not which:
            return views.who(self.cursor)
        return self.switch(self.cursor.history.block, position(which))

    @command("lane", "LANE")
    def lane(self, which: str) -> str:
        """Switch to a lane of this warp"""
        history, size = self.cursor.history, self.trace.warp_size
        if (lane := _count(which, history.lane)) >= size:
            raise TraceError(f"a warp has lanes 0 to {size - 1}, and no lane {lane}")
        return self.switch(history.block, history.warp * size + lane)

    @command("warp", "WARP")
    def warp(self, which: str) -> str:
        """Switch to the same lane of another warp"""
        history, header = self.cursor.history, self.trace.header
        if (warp := _count(which, history.warp)) >= header.warps:
            raise TraceError(f"a block has warps 0 to {header.warps - 1}, and no warp {warp}")
        thread = min(warp * self.trace.warp_size + history.lane, header.threads - 1)
        return self.switch(history.block, thread)

    @command("block", "BLOCK [thread THREAD]")
    def block(self, which: str) -> str:
        """Switch to another block, recording it first if need be"""
        block, *thread = re.split(r",?\s*thread\s*", which, maxsplit=1)
        if not which:
            return views.who(self.cursor)
        return self.switch(
            position(block), position(thread[0]) if thread else self.cursor.history.thread
        )

    @command("p pp print", "EXPRESSION")
    def print(self, expression: str) -> str:
        """Evaluate Python on this thread's variables and the tensors"""
        return Expression(expression).shown(Names(self.cursor, self.up))

    @command("lanes", "EXPRESSION")
    def lanes(self, expression: str) -> str:
        """Evaluate it in every active lane of the warp"""
        wanted, active = Expression(expression), np.flatnonzero(self.cursor.mask).tolist()
        cells = [f"{n:2}: {wanted.shown(Names(self.cursor, self.up, n))}" for n in active]
        width = max(map(len, cells)) + 2
        across = next((count for count in (8, 4, 2) if count * width <= 100), 1)
        rows = (cells[first : first + across] for first in range(0, len(cells), across))
        return "\n".join("".join(cell.ljust(width) for cell in row).rstrip() for row in rows)

    @command("locals args a")
    def variables(self, _: str) -> str:
        """Show this thread's variables"""
        variables = Names(self.cursor, self.up).listed()
        return (
            "\n".join(f"{n} = {show(v)}" for n, v in variables.items()) or "There is no variable."
        )

    @command("mask")
    def mask(self, _: str) -> str:
        """Show the warp's active lanes"""
        return views.mask(self.cursor).plain

    @command("access")
    def access(self, _: str) -> str:
        """Show the last accesses and their cost"""
        return views.stacked(views.last_accesses(self.cursor)).plain

    @command("shared")
    def shared(self, _: str) -> str:
        """Show shared memory by bank"""
        return "\n".join(map(str.rstrip, views.banks(self.cursor, 1 << 10, 34).plain.splitlines()))

    @property
    def broken_lines(self) -> set[Any]:
        return {each.place for each in self.breakpoints.values()}

    @command("list l ll", "[LINE]")
    def list_source(self, line: str) -> str:
        """Show the source around this line, or another"""
        first = _count(line, self.frame.line) - _LISTED // 2
        return views.source(self.cursor, self.frame, first, _LISTED, self.broken_lines).plain

    @command("where w bt")
    def where(self, _: str) -> str:
        """Show the thread and its calls"""
        stack, lines = self.cursor.stack, [views.who(self.cursor)]
        for depth, frame in enumerate(stack, 1):
            mark = ">" if depth == len(stack) - self.up else " "
            lines += [f"{mark} {views.place(frame)}", f"-> {self.trace.header.text(frame)}"]
        return "\n".join(lines)

    @command("up u", "[COUNT]", reverse="down d")
    def climb(self, count: str, direction: int) -> str:
        """Look at the calling function"""
        self.up = min(max(self.up + direction * _count(count), 0), len(self.cursor.stack) - 1)
        return self.here

    @command("save", "FILE")
    def save(self, path: str) -> str:
        """Save the trace; as JSON for Perfetto if the name ends in .json"""
        if not path:
            raise TraceError("save needs the name of a file")
        (self.trace.to_perfetto if path.endswith(".json") else self.trace.save)(path)
        return f"Wrote {path}"

    @command("help h ?")
    def help(self, _: str) -> str:
        """List the commands"""
        return "\n".join(f"{names:<32}{meaning}" for names, meaning in _HELP)

    @command("quit q exit")
    def quit(self, _: str) -> str:
        """Leave"""
        self.finished = True
        return ""
