"""Gradient descent on shuffled batches of rows: one native call for each epoch."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from gdlogit._objective import Point
from gdlogit._runtime.dispatch import core
from gdlogit._solvers.first_order import FirstOrder
from gdlogit._types import Floats

if TYPE_CHECKING:
    from numpy.random import Generator


class MiniBatch(FirstOrder):
    """With the automatic rate, an epoch's point is the mean of its iterates."""

    name = "mini-batch gradient descent"
    patience = 50
    random: Generator

    def begin(self, theta: Floats) -> Point:
        self.source = self.objective.source.in_memory("shuffling rows into mini-batches").by_rows()
        self.order = self.source.outcome.present_rows()
        self.batch_size = min(self.settings.batch_size or 1, len(self.order))
        self.prepare(self.source.rows, self.objective.penalty.ridge, theta)
        if self.auto and not self.settings.normalize:
            self.update.rate *= 1 - self.momentum
        self.ceiling = self.update.rate * self.batch_size * 100
        self.last, self.milestones, self.next_review = theta, deque([theta], maxlen=3), 0
        self.running = self.objective.at(theta)
        return self.running

    def step(self, point: Point) -> Point | None:
        running = self.run_epoch()
        for _ in range(60 * self.auto):
            if running.value <= 1.5 * self.running.value:
                break
            self.update.rate /= 4  # the curvature has no bound, or none that held
            self.update.restart(self.scaling.phi(point.theta))
            running = self.run_epoch()
        if self.auto and self.n_iter >= self.next_review:
            self.adapt_rate()
        if self.nesterov and running.value > self.running.value:
            self.update.restart(self.scaling.phi(running.theta))
        self.running = running
        return self.objective.at(running.theta) if self.goal.tol else running

    def run_epoch(self) -> Point:
        objective, weight = self.objective, self.objective.total_weight
        core.shuffle(self.order, int(self.random.integers(2**63)))
        self.last, mean, loss, gradient = self.update.epoch(
            self.order, self.batch_size, weight / len(self.order), self.auto
        )
        self.source.count_pass()
        theta = mean if self.auto else self.last
        gradient = weight * gradient + objective.penalty.ridge * theta
        gradient[:, 0] *= objective.intercept
        value = weight * loss + objective.penalty.value(theta)
        return Point(theta, math.inf if math.isnan(value) else value, weight * loss, gradient)

    def adapt_rate(self) -> None:
        """Stretches that go on in one direction can afford more; ones that turn back are noise.

        They lengthen, so that a slow drift shows through the noise. They are measured between the
        ends of epochs, where most of the noise has cancelled, or the rate would sink for ever.
        """
        self.milestones.append(self.last)
        self.next_review = self.n_iter + 1 + self.n_iter // 8
        if len(self.milestones) == 3:
            a, b, c = map(self.scaling.phi, self.milestones)
            onward = core.inner(c - b, b - a) > 0
            self.update.rate = min(self.update.rate * (1.3 if onward else 0.6), self.ceiling)

    def as_recorded(self, point: Point) -> Point:
        return replace(self.running, theta=point.theta)

    def end(self, point: Point) -> Point:
        return point if self.goal.tol or not self.n_iter else self.objective.at(point.theta)
