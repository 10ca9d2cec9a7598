"""Device functions: finding a function's source, and running its rewritten form while tracing."""

from __future__ import annotations

import ast
import copy
import functools
import io
import linecache
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any, cast

from gpusim.errors import CompileError, is_library
from gpusim.lang import hooks
from gpusim.lang.notes import add_announcements
from gpusim.lang.rewriting import Rewriter
from gpusim.lang.stacks import RUNTIME
from gpusim.lang.tracer import ACTIVE, Tracer

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


@functools.lru_cache(maxsize=256)
def _definitions(source: str) -> dict[tuple[int, str], list[Definition]]:
    """A file's functions, by first line and name."""
    found: dict[tuple[int, str], list[Definition]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, Definition):
            first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
            found.setdefault((first, getattr(node, "name", "<lambda>")), []).append(node)
    return found


def _find(code: CodeType, source: str) -> Definition | None:
    try:
        candidates = _definitions(source).get((code.co_firstlineno, code.co_name), [])
    except SyntaxError:
        return None
    if len(candidates) > 1:  # lambdas on one line: take the innermost that holds all the code
        spans = [span for span in code.co_positions() if span[2] != span[3]]
        candidates = [node for node in candidates if all(_holds(node.body, span) for span in spans)]
    return candidates[-1] if candidates else None


def _holds(node: Any, span: tuple[Any, ...]) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return bool(start <= (span[0], span[2]) and (span[1], span[3]) <= end)


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


@functools.lru_cache(maxsize=1 << 12)
def _rewritten(code: CodeType, file: str, source: str, noting: bool) -> CodeType | None:
    found = _find(code, source)
    if found is None:
        return None
    definition: Any = copy.deepcopy(found)
    definition.args.defaults = []
    definition.args.kw_defaults = [None] * len(definition.args.kwonlyargs)
    for node in ast.walk(definition.args):
        node.annotation = None  # type: ignore[attr-defined]
    definition.decorator_list, definition.returns, definition.type_params = [], None, []
    if noting:
        add_announcements(definition)
    definition = Rewriter(file, code.co_name).visit(definition)
    # It is compiled inside a function that has its free variables, and a class that mangles its
    # private names as its own did. Neither is ever run.
    owners = code.co_qualname.split(".")[:-1]
    classes = [
        name
        for name, inner in zip(owners, [*owners[1:], ""], strict=False)
        if "<" not in name + inner[:1]
    ]
    free = ", ".join(name for name in (RUNTIME, *code.co_freevars) if name != "__class__")
    module: Any = ast.parse(f"def outer({free}):\n class {(classes or ['_'])[-1]}: pass")
    if not classes or classes[-1] not in code.co_freevars:
        module.body[0].body.insert(0, ast.Global([(classes or ["_"])[-1]]))
    is_lambda = isinstance(definition, ast.Lambda)
    module.body[0].body[-1].body = [ast.Expr(definition) if is_lambda else definition]
    compiled: CodeType = compile(ast.fix_missing_locations(module), file, "exec", dont_inherit=True)
    for _ in range(3):
        compiled = list(_nested_code(compiled))[-1]
    return compiled.replace(co_qualname=code.co_qualname)


class DeviceCode:
    """A function and its source, which is read at once in case the file is edited later."""

    def __init__(self, function: Any) -> None:
        if not isinstance(function, FunctionType):
            raise CompileError(f"only a Python function can be device code, not {function!r}")
        self.function = function
        self.source = ""
        if RUNTIME not in function.__code__.co_freevars:  # else it is nested in device code
            file = function.__code__.co_filename
            linecache.checkcache(file)
            self.source = "".join(linecache.getlines(file, function.__globals__))

    def __getstate__(self) -> tuple[FunctionType, str]:
        return self.function, self.source

    def __setstate__(self, state: tuple[FunctionType, str]) -> None:
        """Another process may not have the file, or the notebook's cell, that messages quote."""
        self.function, self.source = state
        file, lines = self.function.__code__.co_filename, io.StringIO(self.source).readlines()
        if lines and linecache.getlines(file) != lines:
            linecache.cache[file] = (len(self.source), None, lines, file)

    @functools.cached_property
    def rewritten(self) -> FunctionType:
        return self._rewrite(noting=False)

    @functools.cached_property
    def _noting(self) -> FunctionType:
        return self._rewrite(noting=not is_library(self.function.__code__.co_filename))

    def form_for(self, tracer: Tracer) -> Any:
        return self._noting if tracer.noting else self.rewritten

    def current_form(self) -> Any:
        tracer = ACTIVE.get()
        return self.form_for(tracer) if tracer else self.function

    def _rewrite(self, noting: bool) -> FunctionType:
        """The function itself, if its source cannot be read."""
        original, old = self.function, self.function.__code__
        code = _rewritten(old, old.co_filename, self.source, noting) if self.source else None
        if code is None:
            return original
        cells = dict(zip(old.co_freevars, original.__closure__ or (), strict=True))
        closure = tuple(cells.get(name, CellType(hooks)) for name in code.co_freevars)
        defaults = original.__defaults__ and tuple(map(hooks.lift, original.__defaults__))
        function = FunctionType(code, original.__globals__, None, defaults, closure)
        function.__kwdefaults__ = original.__kwdefaults__
        return function


def device[F: Callable[..., Any]](function: F) -> F:
    """Mark a helper or method that branches or loops on run-time values.

    Outside a kernel it is the plain Python function.
    """
    if isinstance(function, staticmethod | classmethod):
        return cast(F, type(function)(device(function.__func__)))
    code = DeviceCode(function)

    @functools.wraps(function)
    def either(*args: Any, **options: Any) -> Any:
        # It names no context variable, so that it can be pickled by value.
        return (code.current_form() if code.source else function)(*args, **options)

    return cast(F, either)
