"""How the caller wants a problem solved."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gdlogit._data.checks import flag, integer, number, one_of
from gdlogit._runtime.progress import Progress
from gdlogit._solvers.loop import DEFAULT_TOL

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class GradientDescent:
    """The settings of gradient descent, to pass as a `solver`.

    Let f be the objective divided by the total weight. With a numeric rate, ``scale=False``, no
    momentum and no L1 penalty, one iteration is exactly ``params -= learning_rate * grad f``.

    Parameters
    ----------
    learning_rate : float or "auto"
        A number is used as it is, and never decayed or averaged. "auto" starts from a bound on
        the curvature and then adapts.
    batch_size : int or None
        Rows for each step; None for all. With a size, an iteration is one shuffled epoch.
    normalize : bool
        Divide the gradient by its length, so that each step has length `learning_rate`.
    momentum : float in [0, 1) or "nesterov"
        A number is the heavy ball's; "nesterov" is acceleration with restarts.
    scale : bool
        Step in the coordinates of standardised columns. Results keep the data's units.
    keep_path : bool
        Record every iterate in ``history.params``.

    Raises
    ------
    ValueError, TypeError
        At once, for a setting out of range or of the wrong type.
    """

    __module__ = "gdlogit"

    learning_rate: float | Literal["auto"] = "auto"
    batch_size: int | None = None
    normalize: bool = False
    momentum: float | Literal["nesterov"] = 0.0
    scale: bool = True
    keep_path: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.learning_rate, str):
            one_of("learning_rate", self.learning_rate, ["auto"], " or a positive number")
        else:
            number("learning_rate", self.learning_rate, 0, math.inf, "()")
        if isinstance(self.momentum, str):
            one_of("momentum", self.momentum, ["nesterov"], " or a number in [0, 1)")
        else:
            number("momentum", self.momentum, 0, 1, "[)")
        if self.batch_size is not None:
            integer("batch_size", self.batch_size, 1)
        for name in "normalize", "scale", "keep_path":
            flag(name, getattr(self, name))


DESCENTS = {"gd": GradientDescent(momentum="nesterov"), "sgd": GradientDescent(batch_size=32)}
SOLVERS = ("auto", "newton", "lbfgs", "cd", *DESCENTS)
PLAN_OPTIONS = "solver", "init", "tol", "max_iter", "random_state"


@dataclass(slots=True)
class Plan:
    solver: str | GradientDescent = "auto"
    init: Any = None
    tol: float = DEFAULT_TOL
    max_iter: int | None = None
    random: Generator | None = None  # making one is slow beside a small fit
    progress: Progress | None = None


def as_plan(
    solver: str | GradientDescent = "auto",
    init: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    random_state: Any = None,
) -> Plan:
    if not isinstance(solver, GradientDescent):
        solver = DESCENTS.get(one_of("solver", solver, SOLVERS, " or a GradientDescent"), solver)
    batches = isinstance(solver, GradientDescent) and solver.batch_size is not None
    return Plan(
        solver,
        init,
        (1e-3 if batches else DEFAULT_TOL) if tol is None else number("tol", tol, 0, 1, "[)"),
        None if max_iter is None else integer("max_iter", max_iter, 0),
        None if random_state is None else _generator(random_state),
    )


def _generator(random_state: Any) -> Generator:
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"random_state must be a non-negative integer or a Generator; got {random_state!r}"
        ) from None
