# Full Newton steps on a binary likelihood with a ridge. On a small problem, Python would take
# longer between the passes than they do. These steps prove nothing: the solver judges their end.

from libc.math cimport INFINITY, isfinite


def newton_steps(
    Rows rows not None, theta, step, double value, const double[::1] ridge not None,
    const unsigned char[::1] skip not None, double threshold, double flat, double tol,
    Py_ssize_t limit,
):
    """From theta + step on, for as long as the objective falls, and the promised gap fast.

    Returns a list of (theta, value, loss, gradient, Hessian of the loss), and the passes taken.
    Once the gap is under `flat` the Hessian is kept, and later ones are None.
    """
    cdef Py_ssize_t n = rows.terms, passes = 0, j
    require(ridge.shape[0] == skip.shape[0] == n, "each term needs a ridge and a flag")
    cdef double[:, ::1] matrix = np.empty((n, n))
    cdef const double[:, ::1] x
    cdef double[::1] sums
    cdef double gap = INFINITY, last_gap, last_value
    cdef Cholesky factor
    points, step = [], step.copy()
    cdef double[:, ::1] move = step
    require(move.shape[0] == 1 and move.shape[1] == n, "the step does not match the design")
    while True:
        x = theta = theta + step
        sums = flat_sums = rows.sums(
            theta, CROSS_ENTROPY, HESSIAN if gap > flat else NOTHING, 1, 0, rows.n_rows
        )
        passes, last_gap, last_value, value = passes + 1, gap, value, sums[0]
        for j in range(n):
            value += ridge[j] * x[0, j] * x[0, j] / 2
            sums[1 + j] = 0 if skip[j] else sums[1 + j] + ridge[j] * x[0, j]
        if not (value <= last_value * (1 + 1e-13) and isfinite(dot(&sums[1], &sums[1], n))):
            return points, passes
        gradient, hessian = flat_sums[None, 1:1 + n], None
        if gap > flat:
            hessian = flat_sums[1 + n:].reshape(n, n)
            memcpy(&matrix[0, 0], &sums[1 + n], n * n * sizeof(double))
            for j in range(n):
                matrix[j, j] += ridge[j]
            factor = Cholesky(matrix, skip, threshold)
        points.append((theta, value, sums[0], gradient, hessian))
        for j in range(n):
            move[0, j] = -sums[1 + j]
        factor.substitute(&move[0, 0], False)
        gap = dot(&sums[1], &move[0, 0], n) / -2
        if passes >= limit or factor.n_weak or not tol * value < gap < last_gap / 4:
            return points, passes
