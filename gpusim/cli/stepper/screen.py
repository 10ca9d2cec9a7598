"""The stepper as a full-screen application."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.events import Resize
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Static

from gpusim.cli.stepper import views
from gpusim.cli.stepper.session import Session
from gpusim.errors import printable

_MOVES = (
    ("n", "next", "line"),
    ("s", "step", "into"),
    ("i", "stepi", "instr"),
    ("r", "return", "out"),
    ("c", "continue", "continue"),
)
_KEYS = """\
n s i r c    next line, into, instruction, out, continue; with Shift, backwards
left right   another lane         [ ]  another warp        { }  another block
up down      pick a line          b    break there         u d  up and down the calls
f            go to the fault      :    type a command      PgUp PgDn  scroll the variables
"""
_MOST_ANSWER_LINES = 4


class Page(ModalScreen[None]):
    """An answer too long for its place."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,enter", "dismiss", "close")]

    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(Text(self.text), id="page")
        yield Footer()


class Panel(Static):
    def on_resize(self, _: Resize) -> None:
        if isinstance(self.app, Stepper):
            self.app.call_later(self.app.redraw)


class Stepper(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    CSS = """
    Panel { text-wrap: nowrap; text-overflow: ellipsis; }
    #status { height: 1; background: $primary; color: $text; }
    #top { height: 3fr; }
    #source, #scope, #warp, #banks { border: round $primary; border-title-color: $text; }
    #source, #scope { width: 1fr; height: 100%; }
    #scope { scrollbar-size-vertical: 1; }
    #warp { height: 6; }
    #banks { height: 1fr; min-height: 5; }
    #answer { height: auto; max-height: 4; }
    #command { display: none; height: 1; border: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(key, f"run('{name}')", label) for key, name, label in _MOVES),
        Binding("N", "run('rnext')", "back"),
        *(Binding(key.upper(), f"run('r{name}')", show=False) for key, name, _ in _MOVES[1:]),
        Binding("b", "toggle_break", "break"),
        Binding("colon", "prompt", "command", priority=True),
        Binding("question_mark", "help", "help"),
        Binding("q", "quit", "quit"),
        *(
            Binding(key, action, show=False)
            for key, action in {
                "left": "shift('thread', -1)",
                "right": "shift('thread', 1)",
                "left_square_bracket": "shift('warp', -1)",
                "right_square_bracket": "shift('warp', 1)",
                "left_curly_bracket": "shift('block', -1)",
                "right_curly_bracket": "shift('block', 1)",
                "up": "pick(-1)",
                "down": "pick(1)",
                "pageup": "scroll_variables(-1)",
                "pagedown": "scroll_variables(1)",
                "u": "run('up')",
                "d": "run('down')",
                "f": "run('fault')",
                "escape": "close_prompt",
            }.items()
        ),
    ]

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.picked = session, session.frame.line
        self.shown: dict[str, Text] = {}  # by panel

    def compose(self) -> ComposeResult:
        yield Panel(id="status")
        with Horizontal(id="top"):
            yield Panel(id="source")
            with VerticalScroll(id="scope", can_focus=False):
                yield Panel(id="variables")
        yield Panel(id="warp")
        yield Panel(id="banks")
        yield Static(id="answer")
        yield Input(
            id="command", placeholder="a command, such as p x or break 12, i > 3", disabled=True
        )
        yield Footer()

    def on_mount(self) -> None:
        self.main = self.screen
        titles = {"scope": "variables", "warp": "warp", "banks": "shared memory by bank"}
        for name, title in titles.items():
            self._panel(name).border_title = title
        has_shared = any(each.space == "shared" for each in self.session.trace.header.buffers)
        self._panel("banks").display = has_shared
        self._answer(self.session.greeting)

    def _panel(self, name: str) -> Static:
        return self.main.get_widget_by_id(name)  # type: ignore[return-value]

    def _show(self, name: str, text: Text) -> None:
        if self.shown.get(name) != text:
            self.shown[name] = text
            self._panel(name).update(text)

    def redraw(self) -> None:
        session, cursor, frame = self.session, self.session.cursor, self.session.frame
        header, source, banks = cursor.trace.header, self._panel("source"), self._panel("banks")
        progress = f"instruction {cursor.done:,} of {len(cursor.history):,}"
        status = f" {header.kernel} on {header.machine} | {views.who(cursor)} | {progress}"
        self._show("status", views.plain(status))
        source.border_title = views.plain(f"{Path(frame.file).name}: {frame.function}")
        height, length = source.size.height, len(header.sources.get(frame.file, ()))
        first = min(self.picked - height // 2, length - height + 1)
        self._show(
            "source", views.source(cursor, frame, first, height, session.broken_lines, self.picked)
        )
        self._show(
            "variables", views.variables(cursor, session.up, self._panel("variables").size.width)
        )
        rows = [views.mask(cursor), views.plain(views.instruction(cursor))]
        named = zip(
            ("mask ", "next ", "last ", "     "), rows + views.last_accesses(cursor), strict=False
        )
        self._show(
            "warp", views.stacked([Text.assemble((name, "bold"), row) for name, row in named])
        )
        if banks.display:
            self._show("banks", views.banks(cursor, *banks.size))

    def _answer(self, text: str) -> None:
        """The panels show the place, so the lines that tell it are left out."""
        text = printable(text).removesuffix(printable(self.session.here))
        text = text.replace(f"\n{views.who(self.session.cursor)}\n", "").strip("\n")
        text = "" if text == views.who(self.session.cursor) else text
        if text.count("\n") >= _MOST_ANSWER_LINES:
            self.push_screen(Page(text))
        else:
            self._show("answer", Text(text, views.BAD if text.startswith(("***", "Fault")) else ""))
        self.redraw()

    def action_run(self, line: str) -> None:
        before = self.session.cursor, self.session.up
        answer = self.session.execute(line)
        if self.session.finished:
            self.exit()
        if before != (self.session.cursor, self.session.up):
            self.picked = self.session.frame.line
        self._answer(answer)

    def action_shift(self, what: str, by: int) -> None:
        self.action_run(f"{what} {max(getattr(self.session.cursor.history, what) + by, 0)}")

    def action_pick(self, by: int) -> None:
        length = len(self.session.trace.header.sources.get(self.session.frame.file, ()))
        self.picked = max(min(self.picked + by, length), 1)
        self.redraw()

    def action_scroll_variables(self, by: int) -> None:
        scope = self._panel("scope")
        scope.scroll_relative(y=by * scope.size.height, animate=False)

    def action_toggle_break(self) -> None:
        place = (self.session.frame.file, self.picked)
        there = [str(n) for n, each in self.session.breakpoints.items() if each.place == place]
        self.action_run(f"clear {' '.join(there)}" if there else f"break {self.picked}")

    def action_help(self) -> None:
        self.push_screen(Page(f"{_KEYS}\n{self.session.execute('help')}"))

    def _prompt(self, is_open: bool) -> Input:
        field = self.main.query_one(Input)
        field.display, field.disabled, field.value = is_open, not is_open, ""
        return field

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """While a command is typed, a colon is part of it."""
        return action != "prompt" or self.focused is None

    def action_prompt(self) -> None:
        self.main.set_focus(self._prompt(True))

    def action_close_prompt(self) -> None:
        self._prompt(False)
        self.main.set_focus(None)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.action_close_prompt()
        self.action_run(event.value)
