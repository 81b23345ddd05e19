"""L-BFGS, preconditioned by the best stand-in for the Hessian that pays for itself."""

from __future__ import annotations

import math

import numpy as np

from gdlogit._data.source import DIAGONAL, NOTHING
from gdlogit._objective import Objective, Point
from gdlogit._solvers.certified import FLAT, CertifiedMethod
from gdlogit._solvers.diagonal import Diagonal, tamed_gap
from gdlogit._solvers.hessian import Hessian
from gdlogit._solvers.ladder import Ladder
from gdlogit._solvers.loop import ROUNDING, Goal, Method, StopReason
from gdlogit._solvers.secant import DenseUpdate, TwoLoop, secant_model
from gdlogit._solvers.warm_start import stretch_first
from gdlogit._types import Floats

LONG = 2000  # iterations, after which the penalty's bound is not worth waiting for


class LBFGS(CertifiedMethod):
    name = "L-BFGS"
    max_iter = 20_000
    patience = 10
    secant: TwoLoop | DenseUpdate

    def __init__(self, objective: Objective, goal: Goal) -> None:
        super().__init__(objective, goal)
        self.ladder = Ladder(objective)
        self.metric: Diagonal | Hessian | None = None  # the one that `secant` builds on
        self.values: list[float] = []
        self.heirloom: Hessian | None = None  # one that still held when it was last looked at

    def begin(self, theta: Floats) -> Point:
        return self.objective.at(theta, DIAGONAL if self.ladder.cheap_kind is Diagonal else NOTHING)

    def inherit(self, previous: Method) -> None:
        if isinstance(previous, LBFGS) and self.objective.penalty.active:
            self.heirloom = previous.heirloom

    def assess(self, point: Point) -> StopReason | None:
        ladder = self.ladder
        if not self.values and self.heirloom:
            ladder.adopt(self.heirloom)
        elif not self.values:
            ladder.renew(point)
        self.values.append(point.value)
        gap = self.aim(point)
        if self.proven:
            return self.refine(point, gap * ladder.metric.stride)
        if 0 <= gap < self.goal.rough * point.value:
            return StopReason.CONVERGED
        count = len(self.values)
        if count >= 32 and count & (count - 1) == 0 and self.goal.separated(point):
            return StopReason.SEPARATION
        if count > 300 and point.value >= self.values[count // 4] * (1 - ROUNDING):
            return StopReason.STALLED
        reason = self.judge(point, gap)
        if not (reason or self.proven) and ladder.metric is self.metric:
            ladder.review(point, self.target(point))
        if not reason and ladder.metric is not self.metric:  # ask again, of the new metric
            reason = self.judge(point, self.aim(point))
        if not reason and ladder.metric is not self.metric:
            self.aim(point)
        return reason

    def aim(self, point: Point) -> float:
        """Set the direction, and return the decrease that it promises."""
        metric, diagonal = self.ladder.metric, self.ladder.cheap_kind is Diagonal
        if metric is not self.metric:
            old = self.secant if diagonal and type(metric) is type(self.metric) else None
            self.metric, self.secant = metric, secant_model(self.objective, metric, old)
        if diagonal and isinstance(metric, Diagonal):
            metric.follow(point)
        self.direction, gap = self.secant.step(point)
        self.ladder.gaps.append(gap)
        return gap

    def step(self, point: Point) -> Point | None:
        ladder = self.ladder
        if len(self.values) == 1 and isinstance(ladder.metric, Hessian) and ladder.is_ample():
            stretch_first(self.objective, point, self.direction)
        following = self.advance(point)
        if following is not None:
            self.secant.learn(following.theta - point.theta, following.gradient - point.gradient)
            if isinstance(ladder.metric, Hessian) and not self.proven:
                self.distrust_if_cut(point, following)
            return following
        if self.proven or (ladder.metric.anchor is point and ladder.climbing_price() == math.inf):
            return None
        (ladder.climb if ladder.metric.anchor is point else ladder.renew)(point)
        self.metric = None  # what was learnt led nowhere
        return point

    def distrust_if_cut(self, point: Point, following: Point) -> None:
        """A step that was cut to a sliver shows the Hessian to be stale, or to miss some rows."""
        ladder = self.ladder
        if np.abs(following.theta - point.theta).max() < 0.01 * np.abs(self.direction).max():
            (ladder.climb if ladder.metric.anchor is point else ladder.renew)(following)

    def judge(self, point: Point, gap: float) -> StopReason | None:
        if isinstance(self.ladder.metric, Hessian):
            return self.judge_by_hessian(self.ladder.metric, point, gap)
        return self.judge_by_penalty(self.ladder.metric, point, gap)

    def judge_by_hessian(self, model: Hessian, point: Point, gap: float) -> StopReason | None:
        """All rows curve at least as much as a sample, so `stride` times its gap is safe."""
        target, gaps = self.target(point), self.ladder.gaps
        crawling = len(gaps) > 3 and gaps[-3] < 30 * gap <= 30 * FLAT
        if gap * model.stride > target and not (crawling or self.suspicions):
            return None
        drift = 0 if model.anchor is point else model.distrust(point.theta - model.anchor.theta)
        self.heirloom = model if drift <= 0.3 and model.sound and model.basis is None else None
        if not drift <= 1 or (not model.sound and model.anchor is not point):
            return self.judge_when_stale(model, point)
        step, gap = model.newton_step(point)
        slack = model.stride * math.exp(drift)
        if gap * slack > max(target, FLAT):
            return None
        if gap * slack <= target and not self.goal.finite:
            return StopReason.CONVERGED
        if model.sound and slack * model.distrust(step) <= 0.5:
            if not gap * slack <= target:
                return None
            if not self.is_misled(point, model):
                return self.refine(point, gap * slack)
        self.has_gained(gap)
        if model.stride > 1 and self.idle > 2:
            self.ladder.climb(point)
        if self.is_stuck(point):
            return StopReason.STALLED
        return self.suspect(point) if gap * slack <= FLAT else None

    def judge_when_stale(self, model: Hessian, point: Point) -> StopReason | None:
        """A few more steps may let a ridge give the proof, for less than a fresh Hessian."""
        bound, ladder = model.ridge_bound(point) / 2, self.ladder
        if bound <= self.target(point):
            return self.refine(point, bound)
        steps = 1 + ladder.iterations_for(bound / self.target(point))
        if not 1.5 * steps < ladder.price(model.stride):
            ladder.renew(point)
        return None

    def judge_by_penalty(self, model: Diagonal, point: Point, gap: float) -> StopReason | None:
        objective, target, count = self.objective, self.target(point), len(self.values)
        if gap > 2 * target:
            return None
        bound = model.penalty_bound(point)
        if bound <= 2 * target:  # it needs no margin
            return self.refine(point, bound / 2)
        if gap > target / 30:
            return None
        if self.ladder.climbing_price() < (count / 2 if bound < math.inf else math.inf):
            self.ladder.climb(point)
            return None
        # No proof is in reach. Demand a wide margin, and that the last fifth of the way, in which
        # a hidden slope would have shown itself, gained next to nothing.
        gained = self.values[max(count - 1 - max(10, count // 5), 0)] - point.value
        margin = 1e-3 if bound == math.inf or count > LONG else 1e-12
        if gap > margin * target or gained > max(target / 10, 1e-13 * point.value):
            return None
        self.ladder.renew(point)
        self.aim(point)
        reach = objective.source.reach(point.theta, self.direction, objective.loss)
        settled = reach * objective.steepness <= 0.1
        if not self.goal.finite or (settled and tamed_gap(objective, point, model.total) <= target):
            return self.refine(point, gap)
        return StopReason.STALLED if self.suspicions > 30 else self.suspect(point)
