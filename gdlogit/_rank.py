"""Tell columns that are collinear from columns that nearly are.

A Gram matrix squares the condition number, so it cannot tell the two apart. For each doubtful
column we therefore compute, row by row, what its regression on the others leaves over. If that is
rounding error, the column is redundant. If not, the remainder stands in for the column in every
later Hessian, which is then well conditioned.
"""

from __future__ import annotations

from functools import partial
from operator import methodcaller

import numpy as np

from gdlogit._data.memory import InMemory
from gdlogit._data.source import Source
from gdlogit._runtime.dispatch import core
from gdlogit._types import Flags, Floats

NEGLIGIBLE = 1e-11  # a remainder this small beside its ingredients is nothing
EPSILON = 2.0**-52


class Rank:
    """What is known about the terms [1, X]. Vectors are coefficients, with 1 at their own term."""

    def __init__(self, terms: int, intercept: bool) -> None:
        self.examined = False
        self.absent: Flags = np.zeros(terms, np.bool_)
        self.absent[0] = not intercept
        self.null: dict[int, Floats] = {}  # combinations that vanish
        self.remainders: dict[int, Floats] = {}  # combinations that nearly do

    def examine(self, source: Source) -> None:
        """Look at all rows, once."""
        if self.examined:
            return
        self.examined, source = True, source.sample(1)
        gram = source.gram()
        source.require_in_range(gram.diagonal())
        test = _NullTest(source, np.sqrt(gram.diagonal() / gram[0, 0]))
        for _ in range(4):
            if not self._replace_doubtful(gram, test) or not self.remainders:
                break
            gram = self.extended(source).gram()

    def extended(self, source: Source) -> Source:
        """With the remainders as further columns."""
        return source.derived(methodcaller("with_scores", np.array([*self.remainders.values()])))

    def basis(self) -> Floats:
        """A row for each term, and then one for each remainder."""
        return np.vstack([np.eye(len(self.absent)), *self.remainders.values()])

    def skipped(self, dropped: Flags) -> Flags:
        """The rows of the basis that a factorisation leaves out."""
        skip = np.append(self.absent | dropped, np.zeros(len(self.remainders), np.bool_))
        skip[list(self.remainders)] = True
        return skip

    def aliased(self, free: Flags) -> Flags:
        """The redundant terms. Where a penalty decides among collinear terms, none is."""
        aliased = np.zeros_like(self.absent)
        for j, vector in self.null.items():
            aliased[j] = free[vector != 0].all()
        return aliased

    def without_aliased(self, theta: Floats, free: Flags) -> Floats:
        """The same scores, with 0 for every aliased term."""
        for j in np.flatnonzero(self.aliased(free))[::-1]:
            theta = theta - np.outer(theta[:, j], self.null[j])
        return theta

    def _replace_doubtful(self, gram: Floats, test: _NullTest) -> bool:
        null = np.zeros_like(self.absent)
        null[list(self.null)] = True
        factor = core.Cholesky(gram, self.skipped(null), 1e-7)
        doubtful = np.flatnonzero(factor.weak)
        if not len(doubtful):
            return False
        basis, owners = self.basis(), [*range(len(null)), *self.remainders]
        symmetric = gram[doubtful] + np.triu(gram, 1)[:, doubtful].T
        for row, vector in zip(
            doubtful, basis[doubtful] - factor.solve(symmetric) @ basis, strict=True
        ):
            j = owners[row]
            if test.vanishes(vector):
                self.null[j] = test.tidied(vector, j)
                self.remainders.pop(j, None)
            else:
                self.remainders[j] = vector
        return True


class _NullTest:
    def __init__(self, source: Source, size: Floats) -> None:
        self.source, self.size = source, size
        probed = source.typical_sizes()
        self.typical = np.where(probed > 0, probed, size)
        self.stored = 4 * EPSILON * np.abs(np.append(0, source.design.centre))

    def vanishes(self, vector: Floats) -> bool:
        weights = np.abs(vector)
        if not weights @ self.size:  # a constant column
            return True
        usual = weights @ (NEGLIGIBLE * self.typical + self.stored)
        squares, n_small = self.source.total(partial(_remainder_sums, vector, usual))
        overall = np.sqrt(squares / sum(self.source.outcome.class_totals))
        # One huge row inflates the sizes, so the typical row must agree.
        return bool(
            overall <= weights @ (NEGLIGIBLE * self.size + self.stored)
            and 2 * n_small > self.source.design.n_rows
        )

    def tidied(self, vector: Floats, own: int) -> Floats:
        """Without the entries that are rounding error."""
        share = np.abs(vector) * self.size
        tidy = np.where(share > 1e-12 * share.max(), vector, 0.0)
        tidy[own] = 1
        return tidy


def _remainder_sums(vector: Floats, small: float, part: InMemory) -> Floats:
    """The weighted sum of its squares, and in how many rows it is small."""
    remainder, weight = np.abs(part.scores(vector[None])[:, 0]), part.outcome.row_weight()
    squares = remainder**2 * (1.0 if weight is None else weight)
    return np.array([squares.sum(), np.count_nonzero(remainder <= small)])
