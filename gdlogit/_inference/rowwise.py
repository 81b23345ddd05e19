"""What each row contributes, as a function of its scores.

Here a model has K scores for a row: one if it is binary, and otherwise one for each class after
the first, whose own is 0. Per-row matrices are shaped (rows, K, K).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gdlogit._data.memory import InMemory
from gdlogit._family import Link
from gdlogit._runtime.dispatch import core
from gdlogit._types import Floats


def contrasts(theta: Floats) -> Floats:
    """From the solvers' theta, which has a row for every class. Leading axes are carried along."""
    return theta if theta.shape[-2] == 1 else theta[..., 1:, :] - theta[..., :1, :]


def with_baseline(theta: Floats, classes: int) -> Floats:
    """The reverse."""
    return np.pad(theta, [(0, 0)] * (theta.ndim - 2) + [(classes - theta.shape[-2], 0), (0, 0)])


def times(weight: Floats, values: Floats) -> Floats:
    """0 times an overflow is 0: the tails that underflow fall faster than the others grow."""
    return np.where(weight != 0, weight * values, 0.0)


class Binary:
    """Probabilities and their derivatives. There is one outcome of interest, the event."""

    def __init__(self, link: Link, z: Floats) -> None:
        z = np.ascontiguousarray(z[:, 0])
        self.other, self.event = core.link_terms(link, z, False), core.link_terms(link, z, True)

    @cached_property
    def p(self) -> Floats:
        p: Floats = np.exp(-self.event[0])[:, None]
        return p

    def slope(self, m: int, k: int) -> Floats:
        """d p[m] / d z[k]"""
        return times(self.p[:, 0], -self.event[1])

    def bend(self, m: int, k: int, j: int) -> Floats:
        """d slope(m, k) / d z[j]"""
        return times(self.p[:, 0], self.event[1] ** 2 - self.event[2])

    def information(self, k: int, j: int) -> Floats:
        """Fisher's, of one trial."""
        return times(-self.event[1], self.other[1])

    def information_slope(self, Q: Floats) -> Floats:
        """d trace(Q information) / d z"""
        growth = self.event[2] / self.event[1] + self.other[2] / self.other[1]
        return (Q[:, 0, 0] * times(self.information(0, 0), growth))[:, None]


class Multinomial:
    """The same. The outcomes of interest are all the classes, the first included."""

    def __init__(self, link: Link, z: Floats) -> None:
        z = np.pad(z, [(0, 0), (1, 0)])
        z -= z.max(axis=1, keepdims=True)
        self.log_p = z - np.log(np.exp(z).sum(axis=1, keepdims=True))
        self.p = np.asfortranarray(np.exp(self.log_p))

    def complement(self, m: int) -> Floats:
        """1 - p[m], with its digits."""
        others: Floats = self.p[:, :m].sum(axis=1) + self.p[:, m + 1 :].sum(axis=1)
        return others

    def slope(self, m: int, k: int) -> Floats:
        slope: Floats = self.p[:, m] * (self.complement(m) if m == k + 1 else -self.p[:, k + 1])
        return slope

    def bend(self, m: int, k: int, j: int) -> Floats:
        own = self.slope(m, j) * ((m == k + 1) - self.p[:, k + 1])
        bend: Floats = own - self.p[:, m] * self.slope(k + 1, j)
        return bend

    def information(self, k: int, j: int) -> Floats:
        return self.slope(k + 1, j)

    def information_slope(self, Q: Floats) -> Floats:
        p = self.p[:, 1:]
        pull = np.einsum("ikk->ik", Q) - 2 * np.einsum("ikj,ij->ik", Q, p)
        slope: Floats = p * (pull - (p * pull).sum(axis=1, keepdims=True))
        return slope


def response(link: Link, z: Floats) -> Binary | Multinomial:
    return (Binary if z.shape[1] == 1 else Multinomial)(link, z)


class Rowwise:
    """The same with the outcomes and their weights."""

    def __init__(self, source: InMemory, theta: Floats) -> None:
        self.outcome, self.K = source.outcome, len(theta)
        z = source.scores(theta)
        if source.offset is not None:
            z += source.offset[:, None]
        self.response = response(source.link, z)
        weight = self.outcome.row_weight()
        self.weight = np.ones(len(z)) if weight is None else weight

    @cached_property
    def counts(self) -> Floats:
        """The weight of each class in each row."""
        outcome = self.outcome
        if outcome.weight is not None and outcome.failures is not None:
            return np.array([outcome.failures, outcome.weight]).T
        counts: Floats = ((outcome.label == np.arange(self.K + 1)[:, None]) * self.weight).T
        return counts

    @cached_property
    def gradient(self) -> Floats:
        """Of the weighted loss, with respect to the scores."""
        if isinstance(self.response, Binary):
            return self._over_outcomes(self.response, 1)[:, None]
        expected = self.weight[:, None] * self.response.p
        gradient: Floats = (expected - self.counts)[:, 1:]
        return gradient

    def information(self, k: int, j: int, observed: bool = False) -> Floats:
        if observed and isinstance(self.response, Binary):
            return self._over_outcomes(self.response, 2)
        return times(self.weight, self.response.information(k, j))

    def information_matrices(self, observed: bool = False) -> Floats:
        classes = range(self.K)
        return np.array([[self.information(k, j, observed) for k in classes] for j in classes]).T

    def losses(self) -> Floats:
        if isinstance(self.response, Binary):
            return self._over_outcomes(self.response, 0)
        losses: Floats = -times(self.counts, self.response.log_p).sum(axis=1)
        return losses

    def _over_outcomes(self, binary: Binary, derivative: int) -> Floats:
        others, events = self.counts.T
        return times(others, binary.other[derivative]) + times(events, binary.event[derivative])


def least_losses(counts: Floats) -> Floats:
    """The loss of each row if the model matched its shares exactly."""
    losses: Floats = -times(counts, np.log(counts / counts.sum(axis=1, keepdims=True))).sum(axis=1)
    return losses


def spectral(matrices: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """A function of each of these symmetric matrices."""
    if matrices.shape[1] == 1:
        return function(matrices)
    values, vectors = np.linalg.eigh(matrices)
    result: Floats = (vectors * function(values)[:, None, :]) @ vectors.swapaxes(1, 2)
    return result


def left_out(gradient: Floats, W: Floats, Q: Floats, power: float) -> Floats:
    """(I - W Q)^-power gradient: the gradients inflated by the rows' pull on their own fit."""

    def excess(h: Floats) -> Floats:
        # A row that alone decides a coefficient has h = 1: without it there is no fit.
        inflation = np.expm1(-power * np.log1p(-h)) / h
        return np.where(h < 1e-12, power, np.where(h < 1 - 1e-10, inflation, np.nan))

    half = spectral(W, lambda w: np.sqrt(np.maximum(w, 0)))
    inner = half @ spectral(half @ Q @ half, excess) @ half @ Q
    inflated: Floats = gradient + np.einsum("ikj,ij->ik", inner, gradient)
    return inflated
