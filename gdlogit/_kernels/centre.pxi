# A dense block's centre, and the intercept that goes with it.


def medians(DenseBlock block not None, const Py_ssize_t[::1] rows not None):
    """Each column's median in a few rows, as given. None if every median is within its column's
    spread of 0, so that centring would gain nothing.
    """
    cdef Columns plain = block.columns
    cdef Py_ssize_t n = rows.shape[0], pitch = padded(plain.width), i, v
    require(n > 0, "a median needs a row")
    for i in range(n):
        require(0 <= rows[i] < block.n_rows, "the rows are out of range")
    cdef Arena arena = Arena()
    cdef double* values = arena.zeros(n * pitch)
    plain.centre = arena.zeros(pitch)
    unpack(&plain, 0, n, values, pitch, &rows[0])
    for v in range(vectors(pitch)):
        sort_lanes(values + v * LANES, n, pitch)
    cdef const double* middle = values + n // 2 * pitch
    cdef const double* low = values + min(1, n - 1) * pitch  # the extremes may be outliers
    cdef const double* high = values + max(n - 2, 0) * pitch
    for i in range(plain.width):
        if abs(middle[i]) > high[i] - low[i]:
            return np.array(<const double[:plain.width]>middle)
    return None


cdef void sort_lanes(double* values, Py_ssize_t n, Py_ssize_t pitch) noexcept nogil:
    """Sort each lane down n rows, by insertion without a branch."""
    cdef vec new, old
    cdef Py_ssize_t i, k
    for i in range(1, n):
        new = load(values + i * pitch)
        for k in range(i):
            old = load(values + k * pitch)
            store(values + k * pitch, at_most(old, new))
            new = at_least(new, old)
        store(values + i * pitch, new)


def uncentre(double[:, ::1] theta not None, const double[::1] centre not None):
    """Move each row's intercept from the centre to 0. Returns the total size of the terms moved."""
    cdef Py_ssize_t width = centre.shape[0], k, j
    cdef double size = 0
    require(theta.shape[1] == width + 1, "the parameters do not match the centre")
    for k in range(theta.shape[0] if width else 0):
        theta[k, 0] -= dot(&theta[k, 1], &centre[0], width)
        for j in range(width):
            size += abs(theta[k, 1 + j] * centre[j])
    return size
