"""Rewrites a function's syntax so that its control flow calls `hooks`.

    if c:                   def _gs_1():
        x = 1        ->         nonlocal x
                                x = 1
                            _gs_.branch(c, _gs_1, None)

Every variable becomes a cell that the parts share, and all else is left for Python to run.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from typing import Any, NoReturn

from gpusim.errors import CompileError, Frame
from gpusim.lang.stacks import RUNTIME

_COMPARISONS = {
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is_",
    ast.IsNot: "is_not",
    ast.In: "in",
    ast.NotIn: "not_in",
}
_UNSUPPORTED = {
    ast.Try: "try cannot be used in device code; test the condition with if",
    ast.TryStar: "try cannot be used in device code; test the condition with if",
    ast.With: "with cannot be used in device code; move it to a plain function",
    ast.Global: "global cannot be used in device code, where each thread has its own variables",
    ast.Yield: "yield cannot be used in device code; return a list, or use a plain generator",
    ast.YieldFrom: "yield cannot be used in device code; return a list, or use a plain generator",
    ast.AsyncFunctionDef: "async cannot be used in device code",
}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def _own_nodes(nodes: list[Any]) -> Iterator[ast.AST]:
    """Those of one scope: not what nested functions hold, nor a comprehension's targets."""
    for node in nodes:
        yield node
        if isinstance(node, ast.comprehension):
            yield from _own_nodes([node.iter, *node.ifs])
        elif not isinstance(node, _SCOPES):
            yield from _own_nodes(list(ast.iter_child_nodes(node)))


def _assigned(body: list[ast.stmt]) -> tuple[set[str], set[str]]:
    """The names that a body binds, and those that it declares nonlocal."""
    bound: set[str] = set()
    outer: set[str] = set()
    for node in _own_nodes(body):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound.add(node.id)
        elif isinstance(node, ast.alias):
            bound.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Nonlocal):
            outer.update(node.names)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.MatchAs | ast.MatchStar):
            bound.update(filter(None, [node.name]))
        elif isinstance(node, ast.MatchMapping):
            bound.update(filter(None, [node.rest]))
    return bound, outer


def _parameters(args: ast.arguments) -> list[str]:
    every = [*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg]
    return [arg.arg for arg in every if arg]


def _signature(*names: str, defaults: list[ast.expr] | None = None) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, defaults or [])


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _at[N: ast.AST](node: N, place: Any) -> N:
    """Python takes a method call's line from where it ends, so a hook is given the first alone."""
    for name in ("lineno", "end_lineno"):
        setattr(node, name, place.lineno)
    for name in ("col_offset", "end_col_offset"):
        setattr(node, name, place.col_offset)
    return ast.fix_missing_locations(node)


def _hook(name: str, place: Any, *args: ast.expr | None) -> ast.Call:
    given = [arg or ast.Constant(None) for arg in args]
    return _at(ast.Call(ast.Attribute(_name(RUNTIME), name, ast.Load()), given, []), place)


def _statement(name: str, place: Any, *args: ast.expr | None) -> ast.stmt:
    return _at(ast.Expr(_hook(name, place, *args)), place)


def _deferred(value: ast.expr) -> ast.expr:
    return _at(ast.Lambda(_signature(RUNTIME, defaults=[_name(RUNTIME)]), value), value)


class Rewriter(ast.NodeTransformer):
    def __init__(self, file: str, function: str) -> None:
        self.file, self.function = file, function
        self.variables: list[str] = []  # of the function being rewritten
        self.first_parameter: str | None = None
        self.numbers = itertools.count()
        self.depth = 0

    def refuse(self, node: Any, message: str) -> NoReturn:
        raise CompileError(message, (Frame(self.file, node.lineno, self.function),))

    def visit(self, node: ast.AST) -> Any:
        if type(node) in _UNSUPPORTED:
            self.refuse(node, _UNSUPPORTED[type(node)])
        return super().visit(node)

    def _part(self, body: list[ast.stmt], place: Any, *parameters: str) -> ast.FunctionDef:
        """Statements as a function of their own that shares this one's variables."""
        holder = ast.Module(body, [])
        self.generic_visit(holder)
        shared: list[ast.stmt] = [ast.Nonlocal(self.variables)] if self.variables else []
        part = ast.parse(f"def {RUNTIME}{next(self.numbers)}(): pass").body[0]
        assert isinstance(part, ast.FunctionDef)
        part.args, part.body = _signature(*parameters), [*shared, *holder.body] or [ast.Pass()]
        return _at(part, place)

    def _construct(
        self, hook: str, node: Any, first: Any, body: list[ast.stmt], *names: str
    ) -> Any:
        parts = [self._part(body, node, *names)]
        parts += [self._part(node.orelse, node)] if node.orelse else []
        otherwise = _name(parts[1].name) if node.orelse else None
        return [*parts, _statement(hook, node, first, _name(parts[0].name), otherwise)]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in _own_nodes(node.body))
        if is_generator and self.depth:
            return node
        node.args = self.visit(node.args)
        parameters, (bound, outer) = _parameters(node.args), _assigned(node.body)
        enclosing = self.variables, self.first_parameter, self.depth
        self.variables = sorted({*parameters, *bound, *outer})
        self.first_parameter, self.depth = next(iter(parameters), None), self.depth + 1
        part = self._part(node.body, node)
        self.variables, self.first_parameter, self.depth = enclosing
        declared = [
            ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1)
            for name in sorted(bound - outer - set(parameters))
        ]
        call = ast.Return(_hook("call", node, _name(part.name)))
        node.body = [_at(statement, node) for statement in (*declared, part, call)]
        return node

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        for inner in _own_nodes([node.body]):
            if isinstance(inner, ast.NamedExpr):
                self.refuse(inner, ":= cannot be used in a lambda of device code; write a def")
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        self.refuse(node, "a class cannot be defined in device code; define it outside")

    def visit_Nonlocal(self, node: ast.Nonlocal) -> Any:
        return _at(ast.Pass(), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is None:
            return _at(ast.Pass(), node)
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Name):
            node.value = _hook("named", node, node.value, ast.Constant(node.targets[0].id))
        elif isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
            pairs = list(zip(node.targets[0].elts, node.value.elts, strict=False))
            for index, (target, value) in enumerate(pairs):
                if isinstance(target, ast.Name) and isinstance(value, ast.Call):
                    node.value.elts[index] = _hook("named", value, value, ast.Constant(target.id))
        return [node, _statement("end_statement", node)]

    def visit_Expr(self, node: ast.Expr | ast.AugAssign) -> Any:
        return [self.generic_visit(node), _statement("end_statement", node)]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        return self.visit_Expr(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                part.value = self.visit(part.value)
        return _hook("formatted", node, node)

    def _test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp):
            return self._logic(node, [self._test(value) for value in node.values])
        return _hook("truth", node, self.visit(node))

    def _logic(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        hook = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
        result = values[0]
        for value in values[1:]:
            result = _hook(hook, node, result, _deferred(value))
        return result

    def visit_If(self, node: ast.If) -> Any:
        return self._construct("branch", node, self._test(node.test), node.body)

    def visit_While(self, node: ast.While) -> Any:
        endless = isinstance(node.test, ast.Constant) and node.test.value
        test = None if endless else _deferred(self._test(node.test))
        return self._construct("while_loop", node, test, node.body)

    def visit_For(self, node: ast.For) -> Any:
        item = f"{RUNTIME}item"
        bind = _at(ast.Assign([node.target], _name(item)), node)
        return self._construct("for_loop", node, self.visit(node.iter), [bind, *node.body], item)

    def visit_Match(self, node: ast.Match) -> Any:
        """Each pattern that asks no method of its subject is put inside one of `patterns`."""
        preamble: list[ast.stmt] = []

        def screened(pattern: ast.AST) -> Any:
            for field, part in ast.iter_fields(pattern):
                if isinstance(part, ast.pattern):
                    setattr(pattern, field, screened(part))
                elif field.endswith("patterns"):
                    setattr(pattern, field, list(map(screened, part)))
            if isinstance(pattern, ast.MatchClass):
                name = f"{RUNTIME}{next(self.numbers)}"
                chosen = _hook("screen_for", pattern, pattern.cls)
                preamble.append(_at(ast.Assign([ast.Name(name, ast.Store())], chosen), node))
                screen: ast.expr = _name(name)
            elif isinstance(pattern, ast.MatchSingleton | ast.MatchSequence | ast.MatchMapping):
                is_truth = isinstance(pattern, ast.MatchSingleton) and pattern.value is not None
                name = "NotRunTime" if is_truth else "Merged"
                screen = ast.Attribute(_name(RUNTIME), name, ast.Load())
            else:
                return pattern
            return _at(ast.MatchClass(screen, [pattern], [], []), pattern)

        self.generic_visit(node)
        for case in node.cases:
            case.pattern = screened(case.pattern)
        return [*preamble, node]

    def visit_Break(self, node: ast.Break) -> Any:
        return _statement("leave_loop", node)

    def visit_Continue(self, node: ast.Continue) -> Any:
        return _statement("leave_trip", node)

    def visit_Return(self, node: ast.Return) -> Any:
        return _statement("leave_function", node, node.value and self.visit(node.value))

    def visit_Assert(self, node: ast.Assert) -> Any:
        source = ast.Constant(ast.unparse(node.test))
        message = node.msg and _deferred(self.visit(node.msg))
        return _statement("require", node, self._test(node.test), source, message)

    def visit_Raise(self, node: ast.Raise) -> Any:
        return _statement("throw", node, self.visit(node.exc)) if node.exc else node

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._logic(node, [self.visit(value) for value in node.values])

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return _hook("logical_not", node, self._test(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        arms = (_deferred(self.visit(arm)) for arm in (node.body, node.orelse))
        return _hook("branch", node, self._test(node.test), *arms)

    def visit_Compare(self, node: ast.Compare) -> Any:
        args = [self.visit(node.left)]
        for index, (op, operand) in enumerate(zip(node.ops, node.comparators, strict=True)):
            value = self.visit(operand)
            args += [ast.Constant(_COMPARISONS[type(op)]), _deferred(value) if index else value]
        return _hook("compare", node, *args)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> Any:
        variable = ast.Lambda(_signature(), _name(node.target.id))
        return _hook("assign", node, variable, self.visit(node.value))

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        node.value = _hook("items", node, node.value)
        return node

    def _argument(self, node: ast.expr) -> ast.expr:
        return _hook("lift", node, node) if isinstance(node, ast.Name | ast.Attribute) else node

    def visit_Call(self, node: ast.Call) -> Any:
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args:
            node.args = [
                _at(_name(name), node) for name in ("__class__", self.first_parameter or "")
            ]
            return node
        self.generic_visit(node)
        node.func = _hook("callee", node.func, node.func)
        node.args = list(map(self._argument, node.args))
        for keyword in node.keywords:
            keyword.value = self._argument(keyword.value)
        return node
