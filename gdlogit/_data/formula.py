"""Parse a formula with formulaic. Rows, labels, levels and names stay in our own hands."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdlogit._data.checks import is_dask
from gdlogit._data.encoding import variables_of
from gdlogit._data.expression import as_expression
from gdlogit._data.factor import Factor
from gdlogit._data.table import Categories, Frame
from gdlogit._runtime.optional import load_optional


@dataclass(slots=True)
class Formula:
    response: Factor
    terms: list[list[Factor]]
    intercept: bool

    def sides(self, data: Any) -> tuple[Any, Any]:
        """X and y. Of a Dask frame only the columns in use, since each pass may read them."""
        if not is_dask(data):
            return data, response_values(self.response, Frame(data))
        frame = Frame(data._meta)
        right = variables_of([factor for term in self.terms for factor in term])
        X, y = (data[[frame[v].name for v in side]] for side in (right, self.response.variables))
        if self.response.expression is None:
            return X, y[y.columns[0]]
        like, raw = (None, object), {"enforce_metadata": False}
        return X, y.map_partitions(_response_of_partition, response=self.response, meta=like, **raw)


def parse(text: Any, frame: Frame, taken: set[str], context: Mapping[str, Any]) -> Formula:
    """A dot stands for every column but the response and those `taken` by options."""
    if not isinstance(text, str):
        raise TypeError(f'formula must be text, such as "y ~ a + b"; got {type(text).__name__}')
    formulaic = load_optional("formulaic", "a formula")
    available = [name for name in frame.columns if name not in taken]
    try:
        parsed = formulaic.Formula(text, _context={"__formulaic_variables_available__": available})
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise ValueError(
            f"the formula {text!r} is not valid: {str(error).splitlines()[0]}"
        ) from None
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not all(isinstance(side, formulaic.SimpleFormula) for side in (left, right)):
        raise ValueError(f'the formula must have the form "y ~ a + b"; got {text!r}')
    factors: dict[str, Factor] = {}

    def convert(term: Any) -> list[Factor]:
        for part in term.factors:
            if part.eval_method.value == "literal":
                raise ValueError(f"the formula has the bare value {part.expr}; put it inside I()")
            if part.eval_method.value == "lookup":
                factors.setdefault(part.expr, Factor(frame.name_of(part.expr)))
            else:
                expression = as_expression(part.expr, frame.columns, context)
                factors.setdefault(part.expr, Factor(part.expr, expression))
        return [factors[part.expr] for part in term.factors]

    responses = [factor for term in left or () for factor in convert(term)]
    if len(responses) != 1:
        raise ValueError("the formula needs one response; for counts of successes, pass trials=")
    terms = [convert(term) for term in right or () if str(term) != "1"]
    return Formula(responses[0], terms, len(terms) < len(right or ()))


def response_values(response: Factor, frame: Frame) -> Any:
    """As the caller's own column, if it is one, so that labels keep their type and order."""
    if response.expression is None:
        return frame[response.name]
    table = frame.read(response.variables)
    complete = ~table.gaps()
    value = response.evaluate(table[complete])
    value = getattr(value, "categories", value)
    if isinstance(value, Categories):
        codes = np.full(frame.n_rows, -1)
        codes[complete] = value.codes
        return load_optional("pandas", "a formula").Categorical.from_codes(codes, value.levels)
    if not isinstance(value, np.ndarray):
        raise ValueError(f"the response {response.name} must be a single column")
    labels = value != 0 if response.expression.jumps else value
    y = np.zeros(frame.n_rows, labels.dtype)
    y[complete] = labels
    return np.ma.MaskedArray(y, ~complete)


def _response_of_partition(part: Any, response: Factor) -> Any:
    frame = Frame(part)
    table = frame.read(response.variables)
    if not (complete := ~table.gaps()).any():
        return np.ma.MaskedArray(complete, ~complete)
    response.require_alone(table[complete])
    return response_values(response, frame)
