"""Average marginal effects, each with its gradient with respect to the parameters."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gdlogit._data.encoding import Encoding
from gdlogit._data.factor import Factor
from gdlogit._data.memory import InMemory
from gdlogit._data.table import Categories, Column, Table, as_column
from gdlogit._inference.fitted import Fitted
from gdlogit._inference.rowwise import Binary, Multinomial, contrasts, response, times
from gdlogit._inference.wald import Effects
from gdlogit._types import Flags, Floats

# A mean is shaped (outcomes, 1 + K * terms): the value, then its gradient.
Effect = tuple[str, Floats]
Altered = tuple[Floats, Floats]  # the mean probability, and the means of the separated terms


def marginal_effects(fitted: Fitted, separated: Flags) -> Effects:
    means, encoding, table = (
        _Means(fitted, separated),
        fitted.problem.encoding,
        fitted.problem.table,
    )
    if encoding is None or table is None:
        design = fitted.source.design
        found = [(design.name(j), means.along(j + 1)) for j in range(design.width)]
    else:
        alterations = _Alterations(means, encoding, table)
        found = [effect for name in table.columns for effect in alterations.effects(name)]
    if not found:
        raise ValueError("the model has no variables, and so no marginal effects")
    names, both = [name for name, _ in found], np.stack([mean for _, mean in found], axis=1)
    both[_is_unidentified(fitted, both[..., 1:].reshape(*both.shape[:2], means.K, -1))] = np.nan
    jacobian = both[..., 1:].reshape(*both.shape[:2], means.K, -1)[..., fitted.units.first_term :]
    if len(both) == 1:
        return names, None, both[0, :, 0], jacobian
    return names, fitted.outcome.classes.tolist(), both[..., 0], jacobian


def _is_unidentified(fitted: Fitted, jacobian: Floats) -> Flags:
    """Whether an effect rests on an aliased interaction, such as that of an empty cell.

    An aliased variable is simply out of the model, but such a term's variables are still in it.
    """
    unidentified = np.zeros(jacobian.shape[:2], np.bool_)
    if (encoding := fitted.problem.encoding) is None:
        return unidentified
    joint = np.repeat(
        [any(len(p) > 1 for p in products) for products in encoding.terms.values()],
        list(encoding.widths().values()),
    )
    for vector in [v for j, v in fitted.objective.rank.null.items() if joint[j - 1]]:
        null = np.append(vector[0] - vector[1:] @ fitted.units.centre, vector[1:])
        noise = 1e-7 * np.abs(jacobian) @ np.abs(null) + 1e-9 * np.abs(null[0])
        unidentified |= (np.abs(jacobian @ null) > noise).any(axis=-1)
    return unidentified


class _Means:
    """Over the rows. Coefficients here have their intercept at X = 0."""

    def __init__(self, fitted: Fitted, separated: Flags) -> None:
        diverging = np.flatnonzero(np.atleast_2d(separated).any(axis=0))
        self.separated = diverging + fitted.units.first_term
        self.source = fitted.source.in_memory("computing marginal effects")
        self.theta = contrasts(fitted.units.uncentred(fitted.theta))
        weight = self.source.outcome.row_weight()
        weight = np.ones(self.source.design.n_rows) if weight is None else weight
        self.weight, self.K = weight / weight.sum(), len(self.theta)
        self.outcomes, self.scores = range(1 if self.K == 1 else self.K + 1), range(self.K)

    def response(self, source: InMemory) -> Binary | Multinomial:
        theta = self.theta.copy()
        theta[:, 0] += theta[:, 1:] @ source.design.centre
        offset = 0 if source.offset is None else source.offset[:, None]
        return response(source.link, source.scores(theta) + offset)

    def project(self, source: InMemory, weight: Floats, by_row: Floats) -> Floats:
        sums = source.project(times(weight, by_row))
        sums[1:] += sums[0] * source.design.centre
        return sums

    def probability(self, source: InMemory, weight: Floats) -> Floats:
        at = self.response(source)
        gradient = [
            np.ravel([self.project(source, weight, at.slope(m, k)) for k in self.scores])
            for m in self.outcomes
        ]
        return np.column_stack([weight @ at.p, gradient])

    @cached_property
    def slopes(self) -> tuple[Floats, Floats]:
        """The mean of d p[m] / d z[k], and its gradient."""
        at, weight = self.response(self.source), self.weight
        pairs = [(m, k) for m in self.outcomes for k in self.scores]
        values = [times(weight, at.slope(m, k)).sum() for m, k in pairs]
        bends = [
            self.project(self.source, weight, at.bend(*p, j)) for p in pairs for j in self.scores
        ]
        shape = len(self.outcomes), self.K
        return np.reshape(values, shape), np.reshape(bends, (*shape, *self.theta.shape))

    def along(self, term: int) -> Floats:
        """The derivative along one column of the design."""
        slopes, bends = self.slopes
        coefficients = self.theta[:, term] * (np.nan if term in self.separated else 1)
        gradient = np.einsum("k,mkjt->mjt", coefficients, bends)
        gradient[..., term] += slopes
        return np.column_stack([slopes @ coefficients, gradient.reshape(len(slopes), -1)])


class _Alterations:
    """Change one variable and encode the table again, so that every term that uses it follows."""

    def __init__(self, means: _Means, encoding: Encoding, table: Table) -> None:
        self.separated = means.separated
        self.means, self.encoding, self.table = means, encoding, table
        self.used = means.weight > 0

    def effects(self, name: str) -> Iterator[Effect]:
        column, factors = self.table.columns[name], self.encoding.factors
        users = [factor for factor in factors.values() if name in factor.variables]
        products = [p for p in self.encoding.products() if any(factors[n] in users for n, _ in p)]
        category = next((factor for factor in users if factor.is_category_of(name)), None)
        unknown = np.full((len(self.means.outcomes), 1 + self.means.theta.size), np.nan)
        if any(factor.pools_rows for factor in users):
            yield name, unknown
        elif isinstance(column, Categories) or category:
            yield from self.changes(name, column, category)
        elif name in self.table.booleans:
            off, on = (self.altered(name, np.full(self.table.n_rows, x)) for x in (0.0, 1.0))
            yield name, self.change(off, on)
        elif products == [[(name, False)]]:
            yield name, self.means.along(self.encoding.names().index(name) + 1)
        elif any(
            factor.jumps or self.is_stepwise(factor, name, column) for factor in users
        ):  # a step has no derivative
            yield name, unknown
        else:
            yield name, self.derivative(name, column)

    def is_stepwise(self, factor: Factor, name: str, x: Floats) -> bool:
        """Whether a slight shift leaves nearly every value as it is, as with sign or floor."""
        shifted = x + 1e-6 * (x[self.used].mean() - x)
        before, after = (
            factor.numbers(self.table.with_column(name, v))[self.used] for v in (x, shifted)
        )
        change = np.abs(after - before).max(axis=1)
        return bool(
            ((change == 0) | (change > 0.1 * np.ptp(before) / len(np.unique(before)))).all()
        )

    def altered(self, name: str, column: Column, factor: Floats | float = 1.0) -> Altered:
        design = self.encoding.design(self.table.with_column(name, column), ~self.used)
        means, weight = self.means, self.means.weight * factor
        exposure = means.source.over(design).project(weight) if len(self.separated) else np.zeros(0)
        centred = means.source.over(design.centred(means.source.outcome.probe_rows()))
        return means.probability(centred, weight), exposure[self.separated]

    def change(self, before: Altered, after: Altered) -> Floats:
        """One that moves a separated term has no standard error."""
        change = after[0] - before[0]
        if not np.array_equal(before[1], after[1]):
            change[:, 1:] = np.nan
        return change

    def changes(self, name: str, column: Column, factor: Factor | None) -> Iterator[Effect]:
        categories = as_column(name, column, categorical=True)
        assert isinstance(categories, Categories)
        codes, rows = np.unique(categories.codes[self.used], return_index=True)
        example = dict(
            zip([categories.levels[k] for k in codes], np.flatnonzero(self.used)[rows], strict=True)
        )
        levels = factor.levels if factor and factor.levels else list(example)
        baseline = levels[factor.baseline if factor else 0]

        def at(level: object) -> Altered:
            return self.altered(name, column[np.full(self.table.n_rows, example[level])])

        start = at(baseline)
        yield from ((f"{name}[{v}]", self.change(start, at(v))) for v in levels if v != baseline)

    def derivative(self, name: str, x: Floats) -> Floats:
        """By differences within the data's range, beyond which a term may be undefined."""
        seen = x[self.used]
        spread, least = seen.std(), seen.min(where=seen > 0, initial=np.inf)
        # A logarithm bends on the scale of the value itself.
        scale = np.clip(x, max(least, 1e-8 * spread), None) if seen.min() >= 0 else np.inf
        step = 2e-5 * np.minimum(scale, spread)

        def difference(step: Floats) -> Floats:
            high, low = (np.clip(x + h, seen.min(), seen.max()) for h in (step, -step))
            factor = np.where(self.used, 1 / (high - low), 0)
            return self.change(self.altered(name, low, factor), self.altered(name, high, factor))

        # Across a jump, as of x // 10, or where the slope is infinite, the step decides the answer.
        fine, coarse = difference(step), difference(2 * step)
        return fine * (1 if np.allclose(fine[:, 0], coarse[:, 0], 1e-2, 1e-5 / spread) else np.nan)
