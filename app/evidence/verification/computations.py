"""Recomputes arithmetic expressions whose operands are numbers in cited passages."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from app.evidence.numeric import NumericValue, parse_numbers, parse_numbers_and_dates
from app.evidence.numeric.units import CURRENCIES
from app.evidence.passage import Passage
from app.evidence.verification.cells import (
    CitedCell,
    is_other_period,
    list_cited_cells,
    list_prose_numbers,
    parse_period,
)
from app.schemas.results import Computation

MAX_EXPRESSION_CHARACTERS = 400
_MAX_OPERAND_COMBINATIONS = 64
# Counts for averages and roots, and calendar conversions.
_CONSTANTS = frozenset([*range(13), 24, 52, 60, 365])
# Operands carry their own scale, so multiplying or dividing by one of these is redundant, and is ignored.
_UNIT_CONVERSIONS = frozenset([100, 1e3, 1e4, 1e6, 1e8, 1e9])
_FRACTION_BY_UNIT: dict[str | None, float] = {"%": 0.01, "pp": 0.01, "bp": 0.0001}
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}
_SYMBOL_TABLE = str.maketrans({"×": "*", "÷": "/", "−": "-", "^": "**"} | dict.fromkeys("$€£¥%"))
_SCALE_SUFFIX_PATTERN = re.compile(r"(?<=\d) ?(k|m|b|bn|thousand|million|billion)\b", re.IGNORECASE)
_EXPONENTS = {"k": "e3", "t": "e3", "m": "e6", "b": "e9"}
_THOUSANDS_SEPARATOR_PATTERN = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


class InvalidComputation(ValueError):
    """The message is a rejection reason."""


@dataclass(frozen=True, slots=True)
class Operand:
    """A number in an expression. `value` includes its scale, and a percentage is a fraction."""

    value: float
    unit: str | None = None
    cell: CitedCell | None = None
    is_cited: bool = True


@dataclass(frozen=True, slots=True)
class Calculation:
    """An evaluated `expression`, with its cited operands in order."""

    expression: str
    operands: tuple[Operand, ...]
    value: float

    def is_stated_as(self, number: NumericValue) -> bool:
        """Return whether `number` is the result, correctly rounded. Words may carry the sign."""
        if number.is_label or (number.value < 0 < self.value):
            return False
        currencies = {operand.unit for operand in self.operands} & CURRENCIES
        if number.unit in CURRENCIES and currencies and number.unit not in currencies:
            return False
        # The difference of two percentages is often given in bare "points".
        is_points = "/" not in self.expression and all(o.unit in _FRACTION_BY_UNIT for o in self.operands)
        result = abs(self.value) / _FRACTION_BY_UNIT.get(
            number.unit, 0.01 if is_points and not number.unit else 1
        )
        if number.matches_value(NumericValue(0, 0, result)):
            return True
        # A computed value is always rounded: "13%" for 12.76%, and "0.4%" for 0.36%.
        tolerance = min(number.precision, number.scale) * 0.500001
        return not number.hedge and bool(number.value) and abs(abs(number.value) - result) <= tolerance

    def to_computation(self) -> Computation:
        inputs = [operand.value for operand in self.operands]
        return Computation(operation="expression", inputs=inputs, value=self.value, formula=self.expression)

    def describe_result(self) -> str:
        """Return the expression, its value and the table cell of each operand."""
        locations = [f"{o.cell.cell.text} is {o.cell.describe_location()}" for o in self.operands if o.cell]
        suffix = f", where {'; '.join(dict.fromkeys(locations))}" if locations else ""
        return f"{self.expression} = {self.value:,.10g}{suffix}"


class Calculator:
    """Evaluates expressions over the numbers of `passages` and the premises in `user_input`."""

    def __init__(self, passages: Sequence[Passage], user_input: str) -> None:
        self._cells = list_cited_cells(passages)
        self._numbers = list_prose_numbers(passages, self._cells) + parse_numbers(user_input)
        self._numbers += [
            NumericValue(0, 0, date.year)
            for passage in passages
            for date in parse_numbers_and_dates(passage.text)[1]
            if date.year
        ]

    def evaluate_expression(self, expression: str, statement: str) -> Calculation:
        """Return the calculation of `expression` whose result `statement` states, or raise
        `InvalidComputation`.

        A literal may match several cited numbers, with different scales or in different columns.
        """
        expression = expression.partition("=")[0].strip()
        tree = _parse_expression(expression)
        literals = [node for node in _iter_nodes(tree) if isinstance(node, ast.Constant)]
        candidates = [self._find_operands(float(node.value)) for node in literals]  # type: ignore[arg-type]
        numbers, errors = parse_numbers(statement), []
        for operands in islice(product(*candidates), _MAX_OPERAND_COMBINATIONS):
            cited_operands = tuple(operand for operand in operands if operand.is_cited)
            try:
                value = _evaluate_node(tree, dict(zip(literals, operands, strict=True)))
            except ArithmeticError, ValueError:
                value = math.nan
            formula = _format_formula(expression, tree, dict(zip(literals, operands, strict=True)))
            calculation = Calculation(formula, cited_operands, value)
            if not cited_operands or not math.isfinite(value):
                errors.append(f"The calculation {expression} has no cited input, or no finite result.")
            elif not any(map(calculation.is_stated_as, numbers)):
                errors.append(
                    f"The calculation {expression} gives {value:,.10g}, which the sentence does not state."
                )
            elif reason := _find_wrong_column(calculation, statement, _is_simple_ratio(tree)):
                errors.insert(0, reason)
            else:
                return calculation
        raise InvalidComputation(errors[0])

    def _find_operands(self, literal: float) -> list[Operand]:
        """Return the distinct meanings of `literal`, which is a cited number as displayed or in full."""
        operands = []
        for item in self._cells:
            factor = item.cell.scale * _FRACTION_BY_UNIT.get(item.cell.unit, 1)
            if _is_written_as(item.number.value, factor, literal):
                operands.append(Operand(item.number.value * factor, item.cell.unit, item))
        for number in self._numbers:
            factor = number.scale * _FRACTION_BY_UNIT.get(number.unit, 1)
            if _is_written_as(abs(number.value) / number.scale, factor, literal):
                operands.append(Operand(abs(number.value) / number.scale * factor, number.unit))
        if literal in _CONSTANTS or literal in _UNIT_CONVERSIONS:
            operands.append(Operand(literal, is_cited=False))
        if not operands:
            raise InvalidComputation(
                f"The input {literal:,.10g} of a calculation is not in the cited passages."
            )
        distinct = {(o.value, o.is_cited, o.cell and o.cell.cell.header): o for o in reversed(operands)}
        return list(reversed(distinct.values()))


def _is_written_as(displayed_value: float, factor: float, literal: float) -> bool:
    return math.isclose(displayed_value, literal) or math.isclose(displayed_value * factor, literal)


def _normalize_expression(expression: str) -> str:
    expression = _SCALE_SUFFIX_PATTERN.sub(lambda match: _EXPONENTS[match[1][0].lower()], expression)
    return " ".join(_THOUSANDS_SEPARATOR_PATTERN.sub("", expression).translate(_SYMBOL_TABLE).split())


def _parse_expression(expression: str) -> ast.expr:
    source = _normalize_expression(expression)
    try:
        if len(source) <= MAX_EXPRESSION_CHARACTERS and re.fullmatch(r"[0-9 .e()*/+-]+", source):
            tree = ast.parse(source, mode="eval").body
            if all(map(_is_allowed_node, _iter_nodes(tree))):
                return tree
    except SyntaxError, RecursionError, MemoryError:
        pass
    raise InvalidComputation(
        f"The calculation {expression[:80]} may contain only numbers and + - * / ** ( )."
    )


def _iter_nodes(node: ast.expr) -> Iterator[ast.expr]:
    """Yield `node` and the expressions in it, from left to right."""
    yield node
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.expr):
            yield from _iter_nodes(child)


def _is_allowed_node(node: ast.expr) -> bool:
    match node:
        case ast.Constant(value=int() | float() as value):
            return abs(value) < 1e30
        case ast.BinOp():
            return type(node.op) in _OPERATORS
        case _:
            return isinstance(node, ast.UnaryOp)


def _evaluate_node(node: ast.expr, operands: dict[ast.Constant, Operand]) -> float:
    def is_conversion(child: ast.expr) -> bool:
        operand = operands[child] if isinstance(child, ast.Constant) else None
        return bool(operand and not operand.is_cited and operand.value in _UNIT_CONVERSIONS)

    match node:
        case ast.BinOp(left, ast.Mult() | ast.Div(), right) if is_conversion(right):
            return _evaluate_node(left, operands)
        case ast.BinOp(left, ast.Mult(), right) if is_conversion(left):
            return _evaluate_node(right, operands)
        case ast.BinOp(left, op, right):
            return _OPERATORS[type(op)](_evaluate_node(left, operands), _evaluate_node(right, operands))
        case ast.UnaryOp(op, operand):
            return _evaluate_node(operand, operands) * (-1 if isinstance(op, ast.USub) else 1)
        case _:
            assert isinstance(node, ast.Constant)
            if is_conversion(node):
                raise ValueError("a unit conversion is not a term")
            return operands[node].value


def _format_formula(expression: str, tree: ast.expr, operands: dict[ast.Constant, Operand]) -> str:
    """Return `expression`, with its operands in full if their scales differ, as in "$1.2M - $480,000"."""
    cited = {node: operand for node, operand in operands.items() if operand.is_cited and operand.value}
    scales = {round(operand.value / float(str(node.value))) for node, operand in cited.items()}
    if len(scales - {0}) <= 1 and not _SCALE_SUFFIX_PATTERN.search(expression):
        return expression
    formula = _normalize_expression(expression)
    for node, operand in reversed(cited.items()):
        formula = f"{formula[: node.col_offset]}{operand.value:,.15g}{formula[node.end_col_offset :]}"
    return formula


def _is_simple_ratio(tree: ast.expr) -> bool:
    operators = [node.op for node in _iter_nodes(tree) if isinstance(node, ast.BinOp)]
    return [type(op) for op in operators if not isinstance(op, ast.Mult)] == [ast.Div]


def _find_wrong_column(calculation: Calculation, statement: str, is_ratio: bool) -> str | None:
    """Return why the cells among the operands are not for the period that `statement` names, or None."""
    cells = [operand.cell for operand in calculation.operands if operand.cell]
    period = parse_period(statement)

    def is_misplaced(item: CitedCell, kinds: Sequence[str] = ()) -> bool:
        return any(is_other_period(period, item, neighbor, kinds) for neighbor in item.iter_row_neighbors())

    # A change over time has an operand from an earlier year, which the sentence need not name.
    wrong_cells = [item for item in cells if is_misplaced(item, ["duration"])]
    if cells and all(map(is_misplaced, cells)):
        wrong_cells = cells
    if wrong_cells:
        cell = wrong_cells[0].cell
        return f"The input {cell.text} is in the column “{cell.header}”, which is not the sentence's period."
    for first, second in product(cells, repeat=2):
        has_both_columns = any(
            other.cell.header == second.cell.header for other in first.iter_row_neighbors()
        )
        durations = first.period["duration"] | second.period["duration"]
        mixes_durations = (
            len(durations) > 1
            and not durations <= period["duration"]
            and (is_ratio or not period["duration"])
        )
        mixes_periods = is_ratio and first.row.label != second.row.label and any(first.period.values())
        if has_both_columns and (mixes_durations or mixes_periods):
            return f"The calculation mixes the columns “{first.cell.header}” and “{second.cell.header}”."
    return None
