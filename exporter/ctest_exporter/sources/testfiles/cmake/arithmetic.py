"""math(EXPR), whose operators and their ranks are also Python's."""

import ast
import operator
import re
from collections.abc import Callable


def _divide(dividend: int, divisor: int) -> int:
    """Towards zero, as in C."""
    quotient = abs(dividend) // abs(divisor)
    return quotient if (dividend < 0) == (divisor < 0) else -quotient


_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.Mod: lambda dividend, divisor: dividend - divisor * _divide(dividend, divisor),
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: lambda value, bits: value << min(bits, 64),
    ast.RShift: operator.rshift,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
}


def calculate(expression: str) -> int:
    if not re.fullmatch(r"[-+*/%&|^~<>()\s0-9a-fA-FxX]{1,1000}", expression):
        raise ValueError(expression)
    try:
        without_leading_zeros = re.sub(r"\b0+(?=\d)", "", " ".join(expression.split()))
        return _value(ast.parse(without_leading_zeros, mode="eval").body)
    except SyntaxError as error:
        raise ValueError(expression) from error


def _value(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int(value)):
            pass
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_value(operand))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            value = _OPERATORS[type(op)](_value(left), _value(right))
        case _:
            raise ValueError(node)
    if not -(2**63) <= value < 2**63:
        raise OverflowError
    return value
