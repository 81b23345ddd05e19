"""Covariances, from passes that return sums.

A covariance is held as a root R, shaped (rank, K, terms), and is R'R. Variances are then sums of
squares, which keep their digits where x' covariance x would cancel. The sums are taken about the
design's centre, with remainders in place of nearly collinear columns (see _rank.py).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gdlogit._data.memory import InMemory
from gdlogit._data.source import HESSIAN
from gdlogit._family import Link, Loss
from gdlogit._inference.rowwise import Rowwise, left_out
from gdlogit._objective import Objective
from gdlogit._runtime.dispatch import core
from gdlogit._types import Floats, Indices

DOUBTFUL, VANISHED = 1e-8, 1e-12  # pivots, beside their diagonals


class Information:
    """At theta, with weights of mean one. `root` is that of its inverse."""

    def __init__(self, objective: Objective, theta: Floats, observed: bool = False) -> None:
        self.source, self.theta, self.observed = objective.source, theta, observed
        rank = objective.rank
        while True:
            self.remainders = np.array([*rank.remainders.values()]).reshape(-1, theta.shape[1])
            upper = self.source.total(partial(_information, theta, observed, self.remainders))
            skip = np.tile(rank.skipped(rank.aliased(objective.penalty.free)), len(theta))
            factor = core.Cholesky(upper, skip, VANISHED if rank.examined else DOUBTFUL)
            if rank.examined or not factor.n_weak:
                break
            rank.examine(self.source)
        self.is_singular = bool(factor.n_weak)
        inverse = factor.solve(np.eye(len(upper)), half=True).T
        used = inverse.diagonal() > 0
        self.log_determinant = -2 * float(np.log(inverse.diagonal()[used]).sum())
        self.whitener = inverse[used]  # turns the information into the identity
        self.root = self._on_terms(self.whitener)

    def _on_terms(self, root: Floats) -> Floats:
        root, terms = root.reshape(len(root), len(self.theta), -1), self.theta.shape[1]
        combined: Floats = root[..., :terms] + root[..., terms:] @ self.remainders
        return combined

    def sandwich(self, power: float) -> Floats:
        """HC0, or with a power of 1/2 or 1, HC2 or HC3."""
        kernel = partial(_meat, self.theta, self.observed, self.remainders, self.root, power)
        meat = core.mirrored(self.source.total(kernel))
        if not np.isfinite(meat).all():
            raise ValueError("HC2 and HC3 are undefined, since a row has a leverage of 1; use HC1")
        return self._around(meat)

    def clustered(self, labels: Any) -> tuple[Floats, int]:
        """With the number of clusters."""
        kernel = partial(_cluster_scores, self.theta, self.remainders)
        meat, count = self.source.cluster_products(kernel, labels)
        return self._around(meat), count

    def _around(self, meat: Floats) -> Floats:
        values, vectors = np.linalg.eigh(self.whitener @ meat @ self.whitener.T)
        values[values < 1e-14 * values.max()] = 0  # rounding error, as with few clusters
        return self._on_terms((vectors * np.sqrt(values)).T @ self.whitener)


def variances(source: InMemory, root: Floats) -> Floats:
    """The covariance of each row's scores."""
    n, K = source.design.n_rows, root.shape[1]
    Q, step = np.zeros((n, K, K)), max(1, 8_000_000 // (n * K))
    for first in range(0, len(root), step):
        some = root[first : first + step]
        z = source.scores(some.reshape(-1, root.shape[2])).reshape(n, len(some), K)
        Q += np.einsum("irk,irj->ikj", z, z)
    return Q


def _gram(source: InMemory, K: int, weight: Callable[[int, int], Floats]) -> Floats:
    """The upper triangle of a matrix whose block (k, j) is [1, X]' diag(weight(k, j)) [1, X]."""
    terms = source.design.width + 1
    blocks = np.zeros((K, terms, K, terms))
    for k in range(K):
        for j in range(k, K):
            blocks[k, :, j] = core.mirrored(source.weighted(weight(k, j)).gram().copy())
    return blocks.reshape(K * terms, -1)


def _information(theta: Floats, observed: bool, remainders: Floats, source: InMemory) -> Floats:
    if len(theta) == 1 and not len(remainders) and (observed or source.link is Link.LOGIT):
        terms = theta.size  # this is the Hessian, which takes a single pass
        return source.sums(theta, Loss.CROSS_ENTROPY, HESSIAN)[1 + terms :].reshape(terms, terms)
    weight = partial(Rowwise(source, theta).information, observed=observed)
    return _gram(source.with_scores(remainders), len(theta), weight)


def _meat(
    theta: Floats, observed: bool, remainders: Floats, root: Floats, power: float, source: InMemory
) -> Floats:
    rows, frequency = Rowwise(source, theta), source.outcome.frequency
    # A row of frequency f is f observations, each with its share of the gradient and leverage.
    share = np.ones(1) if frequency is None else np.where(frequency > 0, 1 / frequency, 0)
    u = rows.gradient
    if power:
        W = rows.information_matrices(observed) * share[:, None, None]
        u = left_out(u, W, variances(source, root), power)
    return _gram(source.with_scores(remainders), len(theta), lambda k, j: share * u[:, k] * u[:, j])


def _cluster_scores(theta: Floats, remainders: Floats, source: InMemory, groups: Indices) -> Any:
    from scipy import sparse

    n, parts = source.design.n_rows, []
    blocks = source.with_scores(remainders).design.blocks
    for u in Rowwise(source, theta).gradient.T:
        A = sparse.csr_array((u, (groups, np.arange(n))), (groups.max() + 1, n))
        parts += [A @ np.ones((n, 1)), *(block.left_multiplied(A) for block in blocks)]
    if any(map(sparse.issparse, parts)):
        return sparse.hstack([sparse.csr_array(part) for part in parts], "csr")
    return np.hstack(parts)
