"""Write a program's Python as CUDA C++, statement for statement.

Routines become templates, so C++ finds the types. language.cuh makes its arithmetic Python's, and refuses to
compile what would differ. A variable belongs to the block in which it is first assigned.
"""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import math
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from mmc_gpu.kernels.programs import primitives, team

_INFIX: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"},
    **{ast.RShift: ">>", ast.And: "&&", ast.Or: "||", ast.Not: "!", ast.USub: "-", ast.Invert: "~"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_OPERATORS: dict[type, str] = {
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "modulo",
    ast.Pow: "power",
    ast.LShift: "shift_left",
}
_FUNCTIONS: dict[Any, str] = {
    **{min: "least", max: "greatest", abs: "magnitude", len: "length", int: "(long long)", float: "(double)"},
    **{each: f"math_{each.__name__}" for each in (math.sqrt, math.log, math.log1p, math.log2, math.exp)},
    **{each: each.__name__ for each in (team.again, team.another_round)},
    **{each: name for name, each in vars(primitives).items() if type(each) is type(primitives.bits)},
}
# Unrolling keeps small vectors in registers. For any other loop it mostly costs time to compile.
_ROLLED, _MOST_UNROLLED = "#pragma unroll 1", 8


def definitions(function: Callable[..., Any]) -> str:
    """The function, after all that it calls. Each names its module, which cached code imports."""
    ordered: dict[Callable[..., Any], str] = {}

    def visit(each: Callable[..., Any]) -> None:
        if each not in ordered:
            translation = _translation(each)
            for callee in translation.callees:
                visit(callee)
            ordered[each] = f"// {each.__module__}\n{translation.text}"

    visit(function)
    return "\n\n".join(ordered.values())


def c_name(function: Callable[..., Any]) -> str:
    return f"{function.__module__.rpartition('.')[2]}_{function.__name__.lstrip('_')}"


class _Translation:
    """Python's names get an underscore, which keeps them from C++'s own."""

    def __init__(self, function: Callable[..., Any]) -> None:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        assert isinstance(tree, ast.FunctionDef)
        names = [argument.arg for argument in tree.args.args]
        self.function, self.scopes = function, [set(names)]
        self.fixed = {"d", "most"}  # the axes of a record, and of its tangents
        self.loops: list[object] = []
        self.callees: list[Callable[..., Any]] = []
        self.is_between_phases, self.temporaries = names[0] == "team", 0
        body = tree.body[1:] if ast.get_docstring(tree) else tree.body
        template = ", ".join(f"class T{at}" for at in range(len(names)))
        signature = ", ".join(f"T{at}&& {name}_" for at, name in enumerate(names))
        head = f"template <{template}>\n__device__ inline auto {c_name(function)}({signature})"
        self.text = "\n".join(self._block(head, body))

    def _refuse(self, node: ast.AST, reason: str = "it is not part of the language") -> NoReturn:
        raise SyntaxError(f"{self.function.__name__} cannot use `{ast.unparse(node)}`: {reason}")

    def _block(self, head: str, body: list[ast.stmt], *declared: str) -> Iterator[str]:
        self.scopes.append(set(declared))
        yield f"{head} {{"
        yield from (f"    {line}" for statement in body for line in self._statement(statement))
        yield "}"
        self.scopes.pop()

    def _looped(self, over: object, head: str, body: list[ast.stmt], *declared: str) -> Iterator[str]:
        self.loops.append(over)
        yield from self._block(head, body, *declared)
        self.loops.pop()

    def _is_declared(self, name: str) -> bool:
        return any(name in scope for scope in self.scopes)

    def _statement(self, node: ast.stmt) -> Iterator[str]:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                held = [self._temporary() for _ in values]
                yield from (
                    f"auto&& {at} = {self._value(each)};" for at, each in zip(held, values, strict=True)
                )
                yield from (self._assign(each, f"load({at})") for each, at in zip(targets, held, strict=True))
            case ast.Assign([ast.Tuple(targets)], value):
                yield f"auto {(name := self._temporary())} = {self._value(value)};"
                yield from (self._assign(each, f"load({name}.item{at})") for at, each in enumerate(targets))
            case ast.Assign([target], value):
                yield self._assign(target, self._value(value))
            case ast.AugAssign(target, operation, value):
                yield self._assign(target, self._value(ast.BinOp(target, operation, value)))
            case ast.If(test, body, others):
                yield from self._block(f"if ({self._value(test)})", body)
                yield from self._block("else", others) if others else ()
            case ast.While(test, body, []):
                yield from self._looped(None, f"while ({self._value(test)})", body)
            case ast.For(ast.Name(name), ast.Call(function, arguments), body, []):
                if self._is_declared(name) and name != "_":
                    self._refuse(node.target, "a loop needs a variable of its own")
                yield from self._loop(name, function, arguments, body)
            case ast.Return(value) if team.items not in self.loops:
                yield f"return result({self._value(value)});" if value else "return;"
            case ast.Expr(ast.Call() as call):
                yield f"{self._value(call)};"
            case ast.Continue() | ast.Break() if (
                isinstance(node, ast.Continue) or self.loops[-1] is not team.items
            ):
                yield f"{ast.unparse(node)};"
            case _:
                self._refuse(node)

    def _loop(
        self, name: str, function: ast.expr, arguments: list[ast.expr], body: list[ast.stmt]
    ) -> Iterator[str]:
        given, end = [self._value(each) for each in arguments], self._temporary()
        if self._global(function) is range:
            start, stop, step = (["0LL", *given] if len(given) == 1 else given)[:3] + ["1LL"] * (
                len(given) < 3
            )
            comparison = ">" if isinstance(arguments[-1], ast.UnaryOp) and len(given) == 3 else "<"
            test = f"{name}_ {comparison} {end}"
            head = f"for (long long {name}_ = {start}, {end} = {stop}; {test}; {name}_ += {step})"
            if all(map(self._is_fixed, arguments)):
                self.fixed.add(name)
            else:
                yield _ROLLED
            yield from self._looped(range, head, body, name)
            self.fixed.discard(name)
        elif self._global(function) is team.items and self.is_between_phases:
            self.is_between_phases = False
            yield from (f"for (Phase {end}(team_, {given[1]}); {end}.claim();)", _ROLLED)
            head = (
                f"for (long long {name}_ = {end}.start + threadIdx.x; {name}_ < {end}.stop; {name}_ += BLOCK)"
            )
            yield from self._looped(team.items, head, body, name)
            self.is_between_phases = True
        else:
            self._refuse(function, "a loop is over a range or, outside any phase, over items")

    def _is_fixed(self, node: ast.expr) -> bool:
        """Whether a bound is likely to be small and known to the compiler. Only speed depends on it."""
        match node:
            case ast.Name(name):
                return name in self.fixed or (self._global(node) or math.inf) <= _MOST_UNROLLED
            case ast.BinOp(left, _, right):
                return self._is_fixed(left) and self._is_fixed(right)
            case ast.Call(ast.Name("min"), bounds):
                return all(map(self._is_fixed, bounds))
            case ast.Call(ast.Name("len"), _) | ast.Constant() | ast.UnaryOp():
                return True
        return False

    def _temporary(self) -> str:
        self.temporaries += 1
        return f"held{self.temporaries}"

    def _assign(self, target: ast.expr, value: str) -> str:
        if not isinstance(target, ast.Name):
            return f"{self._place(target)} = {value};"
        if target.id == "_":
            return ""
        if self._is_declared(target.id):
            return f"rebind({target.id}_, {value});"
        self.scopes[-1].add(target.id)
        return f"auto&& {target.id}_ = {value};"

    def _global(self, node: ast.expr) -> Any:
        """What a name of the module stands for, or None."""
        if isinstance(node, ast.Attribute):
            return getattr(self._global(node.value), node.attr, None)
        if not isinstance(node, ast.Name) or node.id in self.function.__code__.co_varnames:
            return None
        return self.function.__globals__.get(node.id, getattr(builtins, node.id, None))

    def _place(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name) if self._is_declared(name):
                return f"{name}_"
            case ast.Attribute(owner, name):
                return f"{self._place(owner)}.{name}_"
            case ast.Subscript(array, index) if not self.is_between_phases:
                indices = index.elts if isinstance(index, ast.Tuple) else [index]
                return self._place(array) + "".join(f"[{self._value(each)}]" for each in indices)
            case ast.Subscript():
                self._refuse(node, "only a phase may touch memory")
        self._refuse(node, "it was not assigned in this block or in one around it")

    def _value(self, node: ast.expr) -> str:
        if (constant := node.value if isinstance(node, ast.Constant) else self._global(node)) is not None:
            return _literal(constant)
        match node:
            case ast.Subscript(table, index) if isinstance(self._global(table), tuple):
                return f"load({self._value(table)}[{self._value(index)}])"
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return f"load({self._place(node)})"
            case ast.BinOp(left, ast.Pow(), ast.Constant(2)):
                return f"square({self._value(left)})"
            case ast.BinOp(left, operation, right) if type(operation) in _OPERATORS:
                return f"{_OPERATORS[type(operation)]}({self._value(left)}, {self._value(right)})"
            case ast.BinOp(left, operation, right) if type(operation) in _INFIX:
                return f"load({self._value(left)} {_INFIX[type(operation)]} {self._value(right)})"
            case ast.UnaryOp(sign, operand):
                return f"load({_INFIX[type(sign)]}{self._value(operand)})"
            case ast.BoolOp(joint, values):
                return (
                    "("
                    + f" {_INFIX[type(joint)]} ".join(f"truth({self._value(each)})" for each in values)
                    + ")"
                )
            case ast.Compare(left, comparisons, others) if all(type(each) in _INFIX for each in comparisons):
                sides = [self._value(each) for each in (left, *others)]
                tests = (
                    f"{sides[at]} {_INFIX[type(each)]} {sides[at + 1]}" for at, each in enumerate(comparisons)
                )
                return f"({' && '.join(tests)})"
            case ast.IfExp(test, chosen, other):
                return f"({self._value(test)} ? {self._value(chosen)} : {self._value(other)})"
            case ast.Tuple(values):
                return ", ".join(map(self._value, values))
            case ast.Call(function, arguments, []):
                return self._call(node, self._global(function), arguments)
        self._refuse(node)

    def _call(self, node: ast.expr, function: Any, arguments: list[ast.expr]) -> str:
        if function is primitives.blank:
            return f"Plain<decltype({self._place(arguments[0])})>{{}}"
        if function in (primitives.floats, primitives.integers):
            kind = "double" if function is primitives.floats else "int"
            for extent in reversed(arguments):
                if isinstance(extent, ast.Call):
                    kind = f"Fixed<{kind}, Plain<decltype({self._place(extent.args[0])})>::LENGTH>"
                else:
                    kind = f"Fixed<{kind}, {self._value(extent)}>"
            return f"{kind}{{}}"
        if function in team.ROUTINES:
            if function.__code__.co_varnames[0] == "team" and not self.is_between_phases:
                self._refuse(node, "a phase cannot hold another")
            self.callees.append(function)
        elif function not in _FUNCTIONS:
            self._refuse(node, "it is no routine")
        return f"{_FUNCTIONS.get(function) or c_name(function)}({', '.join(map(self._value, arguments))})"


_translation = functools.cache(_Translation)


def _literal(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case int():
            return f"({value}LL)"
        case float():
            return f"({value!r})".replace("inf", "(double)infinity()")
        case tuple():
            return f"Fixed<double, {len(value)}>{{{{{', '.join(map(_literal, value))}}}}}"
    raise SyntaxError(f"a program can use only numbers from its module, not {value!r}")
