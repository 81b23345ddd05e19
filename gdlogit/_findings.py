"""Put what a fit found wrong into words."""

import numpy as np

from gdlogit._data.checks import listing
from gdlogit._inference.separation import Separation
from gdlogit._objective import Objective
from gdlogit._runtime.dispatch import core
from gdlogit._types import Flags, Floats


def _names(objective: Objective, terms: Flags | list[int]) -> str:
    indices = terms if isinstance(terms, list) else np.flatnonzero(terms).tolist()
    design = objective.source.design
    return listing([design.name(j - 1) if j else "Intercept" for j in indices], most=12)


def collinearity(objective: Objective, aliased: Flags) -> str:
    vanishing = [vector for j, vector in objective.rank.null.items() if aliased[j]]
    involved = np.any(vanishing, axis=0) & ~aliased
    involved[0] = False
    cause = f"determined by {_names(objective, involved)}, or " * bool(involved.any()) + "constant"
    return (
        f"Collinear columns: {_names(objective, aliased)} ({cause}). "
        "Their coefficients are set to 0 and marked as aliased; the fitted probabilities are "
        "unaffected. Drop these columns, or add a penalty (C=1.0)."
    )


def separation(objective: Objective, found: Separation) -> str:
    # The columns that do the most come first, since a long list is cut short.
    strength = np.abs(found.direction).max(axis=0) * np.sqrt(objective.moments[1])
    named = np.array(found.diverging.any(axis=0))
    if found.is_complete:  # then any term can change, but only some do the separating
        named &= strength > 1e-6 * strength[1:].max()
    columns = [j for j in np.argsort(-strength).tolist() if j and named[j]]
    names = _names(objective, columns)
    verb = "are predicted perfectly" if objective.classes == 1 else "rule out some class perfectly"
    return (
        f"Separation: {found.n_rows:,} of the rows {verb} by {names}, so no "
        "finite optimum exists and the coefficients marked as separated are arbitrary. Use Firth's "
        "method (firth=True), add a penalty (C=1.0), or drop or merge these columns."
    )


def cancellation(objective: Objective, theta: Floats, centre: Floats) -> str | None:
    """The fit is made about the centre, but the intercept is reported at X = 0."""
    if core.uncentre(theta.copy(), centre) < 1e11:
        return None
    shift = np.abs(theta[:, 1:] * centre)
    return (
        f"The values of {_names(objective, [int(shift.max(axis=0).argmax()) + 1])} vary only in "
        "their last digits, so the intercept cannot be held accurately. Subtract the column's "
        "mean, or drop it."
    )
