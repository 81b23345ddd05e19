"""How well predicted probabilities match outcomes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gdlogit._inference.rowwise import times
from gdlogit._inference.summary import Summary, Tabular
from gdlogit._types import Floats

BINS = 10


@dataclass(frozen=True, eq=False)
class Calibration:
    """Up to ten bins of about equal weight, in the order of their predictions.

    Attributes
    ----------
    predicted, observed, count : ndarray of shape (n_bins,)
        The mean probability, the share of events, and the total weight.
    """

    __module__ = "gdlogit"

    predicted: Floats
    observed: Floats
    count: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Tabular):
    """How well a model predicts some rows.

    Attributes
    ----------
    log_loss, brier : float
        The mean cross-entropy and squared error. With more than two classes, the squares add up.
    auc : float
        The area under the ROC curve; NaN if there is only one class. With more than two, the mean
        of each against the rest.
    accuracy : float
        The share of labels that are predicted.
    calibration : Calibration
        The bins of the event's probability, or with more classes of the most probable one's.
    n_obs : float
        The total weight of the rows; with `trials`, of their trials.
    n_dropped : int
        The incomplete rows left out, by a model fitted with ``missing="drop"``.
    """

    __module__ = "gdlogit"

    log_loss: float
    brier: float
    auc: float
    accuracy: float
    calibration: Calibration
    n_obs: float
    n_dropped: int

    def summary(self) -> Summary:
        """The scores and the calibration as a table: text when printed, HTML in a notebook."""
        scores = {"Log loss": self.log_loss, "Brier score": self.brier}
        scores |= {"AUC": self.auc, "Accuracy": self.accuracy}
        dropped = f" ({self.n_dropped:,} incomplete rows dropped)" * bool(self.n_dropped)
        facts = [("Observations", f"{self.n_obs:,.10g}{dropped}")]
        facts += [(name, f"{value:.4f}") for name, value in scores.items()]
        bins = [str(k + 1) for k in range(len(self.calibration.count))]
        return Summary("Evaluation", facts, bins, dict(vars(self.calibration)), index="bin")


def evaluate(log_p: Floats, counts: Floats, n_dropped: int) -> Evaluation:
    """Both have a column for each class. `counts` holds the rows' weights."""
    p, weight, total = np.exp(log_p), counts.sum(axis=1), float(counts.sum())
    rows, best = np.arange(len(p)), log_p.argmax(axis=1)
    squares = (counts * (1 - p) ** 2 + (weight[:, None] - counts) * p**2).sum() / total
    binary = p.shape[1] == 2
    judged = [k for k in range(binary, p.shape[1]) if 0 < counts[:, k].sum() < total]
    areas = [area_under(*roc_curve(log_odds(log_p, k), counts[:, k], weight)) for k in judged]
    shown = np.ones_like(best) if binary else best
    return Evaluation(
        float(-times(counts, log_p).sum() / total),
        float(squares / (1 + binary)),
        float(np.mean(areas)) if areas else np.nan,
        float(counts[rows, best].sum() / total),
        _calibration(p[rows, shown], counts[rows, shown], weight),
        total,
        n_dropped,
    )


def log_odds(log_p: Floats, k: int) -> Floats:
    """A ranking by class k's probability that has no ties where that rounds to 0 or 1."""
    return log_p[:, 1] - log_p[:, 0] if log_p.shape[1] == 2 else log_p[:, k]


def roc_curve(score: Floats, events: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The rates of false and of true positives, at each threshold."""
    _, rank = np.unique(-score, return_inverse=True)
    false, true = (np.append(0, np.bincount(rank, w).cumsum()) for w in (weight - events, events))
    return false / false[-1], true / true[-1]


def area_under(x: Floats, y: Floats) -> float:
    return float((np.diff(x) * (y[1:] + y[:-1])).sum() / 2)


def _calibration(p: Floats, events: Floats, weight: Floats) -> Calibration:
    _, rank = np.unique(p, return_inverse=True)  # equal predictions share a bin
    each = np.bincount(rank, weight)
    bins = np.minimum(BINS * (each.cumsum() - each / 2) / each.sum(), BINS - 1).astype(int)[rank]
    count, predicted, observed = (np.bincount(bins, w) for w in (weight, weight * p, events))
    used = count > 0
    return Calibration(
        predicted[used] / count[used], observed[used] / count[used], count[used].astype(float)
    )
