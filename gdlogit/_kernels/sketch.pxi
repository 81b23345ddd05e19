# A sketch of dense columns in 16 bits, and coordinate descent on it. It only proposes steps.
#
# A column is cut into spans of rows, each with a scale of its own, so that an outlier costs only
# its span any digits. A word holds row i of a span in its low half, and row i + HALF in the other.

from libc.stdint cimport uint32_t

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
    SPAN = 256
    HALF = SPAN // 2
    PANEL = 64  # columns that are copied together

cdef struct Column:
    const uint32_t* words
    const float* scales
    Py_ssize_t spans


cdef inline double column_dot(Column x, const float* u, bint squared) noexcept nogil:
    """x . u, or (x * x) . u"""
    cdef singles sums = no_singles(), low, high, a, b
    cdef Py_ssize_t span, v, i
    cdef float scale
    for span in range(x.spans):
        low = high = no_singles()
        for v in range(HALF // SINGLES):
            i = v * SINGLES
            prefetch(x.words + i + 4 * HALF)
            a, b = low_halves(x.words + i), high_halves(x.words + i)
            low = low + (a * a if squared else a) * load_singles(u + i)
            high = high + (b * b if squared else b) * load_singles(u + HALF + i)
        scale = x.scales[span]
        sums = sums + (low + high) * (scale * scale if squared else scale)
        x.words += HALF
        u += SPAN
    return sum_singles(sums)


cdef inline void add_column(
    Column x, float factor, float shift, const float* h, float* u
) noexcept nogil:
    """u += h * (factor * x - shift)"""
    cdef Py_ssize_t span, v, i, j
    cdef float scale
    cdef singles a, b
    for span in range(x.spans):
        scale = factor * x.scales[span]
        for v in range(HALF // SINGLES):
            i, j = v * SINGLES, v * SINGLES + HALF
            a, b = scale * low_halves(x.words + i) - shift, scale * high_halves(x.words + i) - shift
            store_singles(u + i, load_singles(u + i) + a * load_singles(h + i))
            store_singles(u + j, load_singles(u + j) + b * load_singles(h + j))
        x.words += HALF
        h += SPAN
        u += SPAN


cdef inline uint32_t in_16_bits(double x) noexcept nogil:
    """The nearest integer to |x| < 2**15, which adding 1.5 * 2**52 leaves in the lowest bits."""
    cdef uint64_t bits
    x += 6755399441055744.0
    memcpy(&bits, &x, sizeof(double))
    return <uint32_t>bits & 0xffffu


cdef inline uint32_t as_word(double low, double high) noexcept nogil:
    return in_16_bits(low) | in_16_bits(high) << 16


cdef void pack_panel(const double* values, double* tops, uint32_t* words) noexcept nogil:
    """From SPAN rows of PANEL values to HALF rows of words, and each column's largest size."""
    cdef double inverse[PANEL]
    cdef Py_ssize_t i, j
    cdef vec top
    for j in range(PANEL // LANES):
        top = splat(0)
        for i in range(SPAN):
            top = at_least(magnitude(load(values + i * PANEL + j * LANES)), top)
        store(tops + j * LANES, top)
    for j in range(PANEL):
        inverse[j] = 32767 / fmax(tops[j], 1e-300)
    for i in range(HALF):
        for j in range(PANEL):
            words[i * PANEL + j] = as_word(
                values[i * PANEL + j] * inverse[j], values[(i + HALF) * PANEL + j] * inverse[j]
            )


cdef double pack_column(const double* values, uint32_t* words) noexcept nogil:
    """The same for the SPAN values of one column."""
    cdef vec tops = splat(0)
    cdef double top = 0
    cdef Py_ssize_t i
    for i in range(SPAN // LANES):
        tops = at_least(magnitude(load(values + i * LANES)), tops)
    for i in range(LANES):
        top = fmax(top, lane(tops, i))
    cdef double inverse = 32767 / fmax(top, 1e-300)
    for i in range(HALF):
        words[i] = as_word(values[i] * inverse, values[i + HALF] * inverse)
    return top


def pack_sketch(
    DenseBlock block not None, uint32_t[:, :, ::1] words not None, double[:, ::1] tops not None,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Fill the spans start:stop. `words` is shaped (columns, spans, HALF), and `tops` likewise."""
    cdef Py_ssize_t width = block.columns.width, spans = (block.n_rows + SPAN - 1) // SPAN
    require(words.shape[0] == tops.shape[0] == width and words.shape[2] == HALF, "no such sketch")
    require(0 <= start <= stop <= spans == words.shape[1] == tops.shape[1], "no such spans")
    cdef Arena arena = Arena()
    cdef double* values = arena.zeros(SPAN * PANEL)
    cdef double* top = arena.zeros(PANEL)
    cdef uint32_t* packed = <uint32_t*>arena.zeros(HALF * PANEL // 2)
    cdef Py_ssize_t span, panel, count, i, j
    cdef Columns some
    with nogil:
        for span in range(start, stop):
            count = min(<Py_ssize_t>SPAN, block.n_rows - span * SPAN)
            if block.columns.format == DENSE_COLUMNS:
                memset(values + count, 0, (SPAN - count) * sizeof(double))
                for j in range(width):
                    some = dense_columns(block.columns, j, 1)
                    unpack(&some, span * SPAN, count, values, 1)
                    tops[j, span] = pack_column(values, &words[j, span, 0])
                continue
            memset(values + count * PANEL, 0, (SPAN - count) * PANEL * sizeof(double))
            for panel in range((width + PANEL - 1) // PANEL):
                some = dense_columns(block.columns, panel * PANEL, PANEL)
                unpack(&some, span * SPAN, count, values, PANEL)
                pack_panel(values, top, packed)
                for j in range(some.width):
                    tops[panel * PANEL + j, span] = top[j]
                    for i in range(HALF):
                        words[panel * PANEL + j, span, i] = packed[i * PANEL + j]


cdef inline Columns dense_columns(Columns block, Py_ssize_t first, Py_ssize_t most) noexcept nogil:
    cdef Py_ssize_t step = 1 if block.format == DENSE_ROWS else block.pitch
    block.values = <const char*>block.values + first * step * (4 if block.single else 8)
    block.centre += first
    block.width = min(most, block.width - first)
    return block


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

    cdef inline Column column(self, Py_ssize_t j) noexcept nogil:
        return Column(&self.words[j, 0, 0], &self.scales[j, 0], self.words.shape[1])

    cdef int check(self, const Py_ssize_t[::1] columns, const float[::1] by_row) except -1:
        cdef Py_ssize_t k
        require(by_row.shape[0] == self.words.shape[1] * SPAN, "a vector must fill the spans")
        for k in range(columns.shape[0]):
            require(0 <= columns[k] < self.words.shape[0], "no such column")
        return 0

    def project(
        self, const Py_ssize_t[::1] columns not None, const float[::1] u not None, bint squares
    ):
        """A row of x . u for these columns x and, if asked, a second of (x * x) . u."""
        self.check(columns, u)
        result = np.empty((1 + squares, columns.shape[0]))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t k
        with nogil:
            for k in range(columns.shape[0]):
                out[0, k] = column_dot(self.column(columns[k]), &u[0], False)
                if squares:
                    out[1, k] = column_dot(self.column(columns[k]), &u[0], True)
        return result

    def sweep(
        self, const Py_ssize_t[::1] columns not None, const double[:, ::1] model not None,
        const float[::1] h not None, float[::1] u not None, double[::1] x not None,
    ):
        """Minimise along each column in turn, and return the steepest slope met, over its lasso.

        The rows of `model` are each column's mean, curvature, slope, ridge and lasso. `u` is the
        change that x has made in the residuals of the rows, whose curvatures are h.
        """
        self.check(columns, h)
        require(u.shape[0] == h.shape[0], "a vector must fill the spans")
        require(model.shape[0] == 5 and model.shape[1] == len(x) == len(columns), "no model")
        cdef double steepest = 0, curvature, target, move
        cdef Py_ssize_t k
        cdef Column column
        with nogil:
            for k in range(columns.shape[0]):
                column, curvature = self.column(columns[k]), model[1, k] + model[3, k]
                target = model[1, k] * x[k] - model[2, k] - column_dot(column, &u[0], False)
                target = copysign(fmax(fabs(target) - model[4, k], 0), target) / curvature
                move, x[k] = target - x[k], target
                if move != 0:
                    add_column(column, <float>move, <float>(move * model[0, k]), &h[0], &u[0])
                    steepest = fmax(steepest, fabs(move) * curvature / model[4, k])
        return steepest
