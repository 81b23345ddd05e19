"""The choice of a method for partitions, where each pass is a round trip and perhaps a read."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gdlogit._data.source import HESSIAN, pass_cost
from gdlogit._objective import Objective
from gdlogit._runtime.dispatch import core
from gdlogit._solvers.hessian import MOST_PARAMETERS
from gdlogit._solvers.lbfgs import LBFGS
from gdlogit._solvers.loop import DEFAULT_TOL, Goal, Method
from gdlogit._solvers.newton import Newton

MOST_SPARSE = 1000  # parameters, beyond which a Hessian is far larger than the sums it saves
MOST_STEPS = 5
SLIGHT = 200_000_000  # nanoseconds of one thread, which a round trip's own cost hides


def in_few_passes(objective: Objective, goal: Goal) -> Method:
    """Newton's method, unless the sample's Hessian takes as few steps at less cost."""
    design = objective.source.design
    if objective.size > (MOST_SPARSE if design.sparse else MOST_PARAMETERS):
        return LBFGS(objective, goal)
    if pass_cost(design, objective.classes, HESSIAN) < SLIGHT:
        # In memory such a fit may be polished, and this one should agree with it.
        return Newton(
            objective, replace(goal, tol=min(goal.tol, 1e-12)) if _is_exact(goal) else goal
        )
    return (LBFGS if _steps_on_sample(objective, goal) <= MOST_STEPS else Newton)(objective, goal)


def _is_exact(goal: Goal) -> bool:
    return goal.tol <= DEFAULT_TOL and not goal.rough


def _steps_on_sample(objective: Objective, goal: Goal) -> float:
    """Each step shrinks the gap by the squared relative error of the sample's Hessian.

    An eighth of the sample shows that error, seven times over, and with it any rare level.
    """
    stride, size = objective.source.gathered, objective.size
    if objective.source.design.n_rows < 200 * size * stride or not goal.tol:
        return math.inf
    whole, eighth = (core.mirrored(objective.sample(s).source.gram()) for s in (stride, 8 * stride))
    factor = core.Cholesky(whole, objective.rank.absent.view(np.uint8), 1e-9)
    error = factor.solve(eighth - whole)
    totals = objective.source.outcome.class_totals
    # Curvature weights the rows unevenly, and most of all where a class is rare.
    rate = float((error * error.T).sum()) / (7 * len(whole)) * sum(totals) / min(totals)
    if factor.n_weak or not 0 < rate < 1:
        return math.inf
    target = goal.gap(objective, objective.sample(stride).at(objective.null_theta()), goal.tol)
    return math.log(size * stride**2 / target) / -math.log(rate)
