# Coordinate descent on a sketch of dense columns, as packing.pxi makes it. It only proposes steps.

cdef extern from "singles.h" nogil:
    enum:
        SINGLES
    ctypedef float singles

    singles no_singles()
    singles load_singles(const float* p)
    void store_singles(float* p, singles v)
    singles low_halves(const uint32_t* p)
    singles high_halves(const uint32_t* p)
    double sum_singles(singles v)

cdef enum:
    TEAM = 4  # columns that share one trip through the rows' vectors, which overflow L1
    ROUNDS = 4  # through a team's columns, on each trip

cdef struct Team:
    const uint32_t* words[TEAM]
    const float* scales[TEAM]

cdef struct Moves:
    Team team
    float factor[TEAM]
    float shift
    const float* h


cdef inline Py_ssize_t teams(Py_ssize_t columns) noexcept nogil:
    return (columns + TEAM - 1) // TEAM


cdef inline void exchange(
    const Moves* moves, Team team, Team coming, float* u, Py_ssize_t spans, double* dots
) noexcept nogil:
    """u += h * (the moves' columns times their factors - shift). Then dots = team . u"""
    cdef singles sums[TEAM]
    cdef singles parts[TEAM]
    cdef float factor[TEAM]
    cdef singles low, high, a, b
    cdef Py_ssize_t span, v, i, row, k
    for k in range(TEAM):
        sums[k] = no_singles()
    for span in range(spans):
        for k in range(TEAM):
            parts[k] = no_singles()
            factor[k] = moves.factor[k] * moves.team.scales[k][span] if moves else <float>0
        for v in range(HALF // SINGLES):
            i, row = span * HALF + v * SINGLES, span * SPAN + v * SINGLES
            low, high = load_singles(u + row), load_singles(u + row + HALF)
            if moves:
                a = b = no_singles() - moves.shift
                for k in range(TEAM):
                    a = a + factor[k] * low_halves(moves.team.words[k] + i)
                    b = b + factor[k] * high_halves(moves.team.words[k] + i)
                low = low + a * load_singles(moves.h + row)
                high = high + b * load_singles(moves.h + row + HALF)
                store_singles(u + row, low)
                store_singles(u + row + HALF, high)
            for k in range(TEAM):
                prefetch(coming.words[k] + i)
                a, b = low_halves(team.words[k] + i), high_halves(team.words[k] + i)
                parts[k] = parts[k] + (a * low + b * high)
        for k in range(TEAM):
            sums[k] = sums[k] + parts[k] * team.scales[k][span]
    for k in range(TEAM):
        dots[k] = sum_singles(sums[k])


cdef inline void team_moments(
    Team team, Team coming, const float* h, Py_ssize_t spans, double[][TEAM] out
) noexcept nogil:
    """out[m][k] = x_k . (h * x_m) for m <= k, and out[TEAM][k] = x_k . h"""
    cdef singles sums[TEAM + 1][TEAM]
    cdef singles x[TEAM]
    cdef singles weighted_x
    cdef Py_ssize_t span, v, half, i, k, m
    memset(sums, 0, sizeof(sums))
    for span in range(spans):
        for v in range(HALF // SINGLES):
            i = span * HALF + v * SINGLES
            for half in range(2):
                for k in range(TEAM):
                    if half:
                        prefetch(coming.words[k] + i)
                    x[k] = high_halves(team.words[k] + i) if half else low_halves(team.words[k] + i)
                    x[k] = x[k] * team.scales[k][span]
                    weighted_x = x[k] * load_singles(h + i + (span + half) * HALF)
                    sums[TEAM][k] = sums[TEAM][k] + weighted_x
                    for m in range(k + 1):
                        sums[m][k] = sums[m][k] + weighted_x * x[m]
    for m in range(TEAM + 1):
        for k in range(TEAM):
            out[m][k] = sum_singles(sums[m][k])


@cython.final
cdef class Sketch:
    """Values are halves of `words` times 2**16 times `scales`. Row vectors fill whole spans."""

    cdef const uint32_t[:, :, ::1] words
    cdef const float[:, ::1] scales

    def __cinit__(
        self, const uint32_t[:, :, ::1] words not None, const float[:, ::1] scales not None
    ):
        require(words.shape[0] == scales.shape[0] and words.shape[2] == HALF, "no such sketch")
        require(words.shape[1] == scales.shape[1] > 0, "no such spans")
        self.words, self.scales = words, scales

    cdef inline Team team(self, const Py_ssize_t[::1] columns, Py_ssize_t t) noexcept nogil:
        """The last column stands in for those that are missing."""
        cdef Team team
        cdef Py_ssize_t k, j
        for k in range(TEAM):
            j = columns[min(t * TEAM + k, columns.shape[0] - 1)]
            team.words[k], team.scales[k] = &self.words[j, 0, 0], &self.scales[j, 0]
        return team

    cdef int check(self, const Py_ssize_t[::1] columns, const float[::1] by_row) except -1:
        cdef Py_ssize_t k
        require(by_row.shape[0] == self.words.shape[1] * SPAN, "a vector must fill the spans")
        for k in range(columns.shape[0]):
            require(0 <= columns[k] < self.words.shape[0], "no such column")
        return 0

    def project(self, const Py_ssize_t[::1] columns not None, const float[::1] u not None):
        """x . u for these columns x."""
        self.check(columns, u)
        cdef Py_ssize_t spans = self.words.shape[1], t
        result = np.empty(len(columns) + TEAM)
        cdef double[::1] out = result
        with nogil:
            for t in range(teams(columns.shape[0])):
                exchange(
                    NULL, self.team(columns, t), self.team(columns, t + 1), <float*>&u[0], spans,
                    &out[t * TEAM],
                )
        return result[:len(columns)]

    def moments(self, const Py_ssize_t[::1] columns not None, const float[::1] h not None):
        """Rows of x . h, and of x . (h * y) for y = x and each earlier column of x's team."""
        self.check(columns, h)
        cdef Py_ssize_t spans = self.words.shape[1], t, k, lag
        cdef double sums[TEAM + 1][TEAM]
        result = np.zeros((1 + TEAM, len(columns) + TEAM))
        cdef double[:, ::1] out = result
        with nogil:
            for t in range(teams(columns.shape[0])):
                team_moments(self.team(columns, t), self.team(columns, t + 1), &h[0], spans, sums)
                for k in range(TEAM):
                    out[0, t * TEAM + k] = sums[TEAM][k]
                    for lag in range(k + 1):
                        out[1 + lag, t * TEAM + k] = sums[k - lag][k]
        return result[:, :len(columns)]

    def sweep(
        self, const Py_ssize_t[::1] columns not None, const double[:, ::1] model not None,
        const float[::1] h not None, float[::1] u not None, double[::1] x not None,
    ):
        """Descend along each team in turn, and return the largest slope removed, over its lasso.

        The rows of `model` are each column's mean, slope, ridge and lasso, and its centred second
        moments. `u` is the change that x has made in the rows' residuals, whose curvatures are h.
        """
        self.check(columns, h)
        require(u.shape[0] == h.shape[0], "a vector must fill the spans")
        require(model.shape[0] == 4 + TEAM and model.shape[1] == len(x) == len(columns), "no model")
        cdef Py_ssize_t spans = self.words.shape[1], t
        cdef double dots[TEAM]
        cdef double steepest = 0
        cdef Team team
        cdef Moves moves
        moves.h = &h[0]
        with nogil:
            for t in range(teams(columns.shape[0]) + (columns.shape[0] > 0)):  # one more, to move
                team = self.team(columns, t)
                exchange(&moves if t else NULL, team, self.team(columns, t + 1), &u[0], spans, dots)
                moves.team = team
                steepest = fmax(steepest, move_team(model, t * TEAM, dots, x, &moves))
        return steepest


cdef inline double move_team(
    const double[:, ::1] model, Py_ssize_t first, const double* dots, double[::1] x, Moves* moves
) noexcept nogil:
    """A team's moves reach each other through their moments, and not through u.

    That makes further rounds all but free, and they settle neighbours that are correlated.
    """
    cdef Py_ssize_t count = min(<Py_ssize_t>TEAM, x.shape[0] - first), k, m, j, _
    cdef double steepest = 0, shift = 0, target
    cdef double start[TEAM]
    cdef double move[TEAM]
    for k in range(TEAM):
        start[k], move[k] = x[first + k] if k < count else 0, 0
    for _ in range(ROUNDS):
        for k in range(count):
            j = first + k
            target = model[4, j] * start[k] - model[1, j] - dots[k]
            for m in range(count):
                if m != k:
                    target -= model[4 + max(k, m) - min(k, m), first + max(k, m)] * move[m]
            target = copysign(fmax(fabs(target) - model[3, j], 0), target)
            x[j] = target / (model[4, j] + model[2, j])
            move[k] = x[j] - start[k]
    for k in range(TEAM):
        moves.factor[k] = <float>move[k]
    for k in range(count):
        j = first + k
        shift += move[k] * model[0, j]
        steepest = fmax(steepest, fabs(move[k]) * (model[4, j] + model[2, j]) / model[3, j])
    moves.shift = <float>shift
    return steepest
