# Full Newton steps on a binary likelihood with a ridge. On a small problem, Python would take
# longer between the passes than they do. These steps prove nothing: the solver judges their end.

from libc.math cimport INFINITY, NAN, isfinite

cdef enum:
    MOST_POINTS = 16


cdef void stretch(
    double* step, const double* theta, const double* gradient, Py_ssize_t n, double value,
    double events, double weight,
) noexcept:
    """From a logit without slopes, Newton's step is a least-squares fit, and falls short.

    Stretch it into Fisher's linear discriminant, which is the optimum for Gaussian classes.
    `events` is their part of the total weight, or 0 to leave the step as it is.
    """
    cdef Py_ssize_t j
    if not events or dot(theta + 1, theta + 1, n - 1) or abs(gradient[0]) > 1e-6 * value:
        return
    cdef double share = events / weight, r_squared = min(-dot(gradient, step, n) / weight, 0.6)
    cdef double distance_squared = r_squared / (1 - r_squared) / (share * (1 - share))
    if 0 < distance_squared < 16:
        for j in range(n):
            step[j] /= 1 - r_squared
        step[0] += (share - 0.5) * distance_squared


def stretch_step(
    double[:, ::1] step not None, const double[:, ::1] theta not None,
    const double[:, ::1] gradient not None, double value, double events, double weight,
):
    """`stretch`, in place."""
    cdef Py_ssize_t n = common_size(step, theta)
    require(common_size(step, gradient) > 0, "a step needs a term")
    stretch(&step[0, 0], &theta[0, 0], &gradient[0, 0], n, value, events, weight)


@cython.final
cdef class NewtonSteps:
    """Once the promised gap is under `flat`, the steps keep the Hessian that they have."""

    cdef readonly Py_ssize_t n_passes
    cdef readonly Py_ssize_t n_hessians  # so many of the first points have their own
    cdef readonly object hessian  # the last of those, of the loss alone
    cdef Rows rows
    cdef const double[::1] ridge
    cdef const unsigned char[::1] skip
    cdef double threshold, flat, rounding
    cdef Arena arena
    cdef Cholesky factor
    cdef double* upper
    cdef double* sums
    cdef double* move

    def __cinit__(
        self, Rows rows not None, const double[::1] ridge not None,
        const unsigned char[::1] skip not None, double threshold, double flat, double rounding,
    ):
        cdef Py_ssize_t n = rows.terms
        require(ridge.shape[0] == skip.shape[0] == n, "each term needs a ridge and a flag")
        self.rows, self.ridge, self.skip = rows, ridge, skip
        self.threshold, self.flat, self.rounding = threshold, flat, rounding
        self.arena, self.factor = Arena(), Cholesky.__new__(Cholesky)
        self.factor.allocate(n)
        self.sums, self.move = self.arena.zeros(1 + n + n * n), self.arena.zeros(n)
        self.hessian = np.zeros((n, n))
        cdef double[:, ::1] upper = self.hessian
        self.upper = &upper[0, 0]

    def take(
        self, const double[:, ::1] point not None, double value, double events, double weight,
        double tol, Py_ssize_t limit,
    ):
        """Step for as long as the objective falls, and the promised gap fast.

        `point` ends a first step from the objective `value` or, if that is infinite, is the start.
        Returns the thetas, values, losses and gradients from there on. `events` and `weight` are
        for `stretch`.
        """
        cdef Py_ssize_t n = self.rows.terms, first = value < INFINITY, k, j
        require_shape(&self.rows.batch, point, 1)
        table, values, losses = np.empty((2 * MOST_POINTS, 1, n)), [], []
        cdef double[:, :, ::1] out = table
        cdef double* theta
        cdef double* gradient
        cdef double gap = INFINITY, last_gap, last_value
        for k in range(first, 1 + min(limit, <Py_ssize_t>MOST_POINTS - 1)):
            theta, gradient = &out[k, 0, 0], &out[MOST_POINTS + k, 0, 0]
            for j in range(n):
                theta[j] = point[0, j] if k == first else theta[j - n] + self.move[j]
            last_value, value = value, self.evaluate(theta, gradient, gap > self.flat)
            if not (isfinite(value) and value <= last_value * (1 + self.rounding)):
                break
            values.append(value)
            losses.append(self.sums[0])
            if gap > self.flat:
                self.factorize()
            last_gap, gap = gap, self.factor.descend(gradient, self.move)
            if self.factor.n_weak or not tol * value < gap < last_gap / 4:
                break
            if k == 0 and gap <= self.flat:  # every step would rest on a Hessian yet to be judged
                break
            if k == 0:
                stretch(self.move, theta, gradient, n, value, events, weight)
                gap = INFINITY  # so far out, the promise says little about the next one
        k = first + len(values)
        return table[first:k], values, losses, table[MOST_POINTS + first:MOST_POINTS + k]

    cdef double evaluate(self, const double* theta, double* gradient, bint curved) except? -1:
        """The objective, or NaN if its gradient is not finite."""
        cdef Rows rows = self.rows
        cdef Extra extra = HESSIAN if curved else NOTHING
        cdef Py_ssize_t j
        rows.add_up(theta, 1, CROSS_ENTROPY, extra, 1, 0, rows.n_rows, self.sums)
        self.n_passes += 1
        for j in range(rows.terms):
            gradient[j] = 0 if self.skip[j] else self.sums[1 + j]
        cdef double value = self.sums[0] + pull(&self.ridge[0], theta, gradient, rows.terms)
        return value if isfinite(dot(gradient, gradient, rows.terms)) else NAN

    cdef int factorize(self) except -1:
        cdef Py_ssize_t n = self.rows.terms
        memcpy(self.upper, self.sums + 1 + n, n * n * sizeof(double))
        self.n_hessians += 1
        return self.factor.factorize(self.upper, &self.ridge[0], &self.skip[0], self.threshold)
