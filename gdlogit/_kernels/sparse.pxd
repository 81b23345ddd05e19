# cython: cdivision=True
"""Products of a compressed sparse tile.

As with dense tiles, a line is a row (CSR) or part of a column (CSC), and each product is either
dot products of lines or a sum of lines. CSC columns are cut once into bands of rows, and a tile is
one band.
"""

from libc.stdint cimport int32_t, int64_t

from gdlogit._kernels.simd cimport LANES, load_first, picked, prefetch, real, splat, total, vec
from gdlogit._kernels.tile cimport (
    SCORES, SPARSE_ROWS, SQUARES, Columns, Product, Tile, row_at,
)

cdef enum:
    LEAD = 2048  # entries ahead at which gathers prefetch values, and scatters indices

ctypedef fused integer:
    int32_t
    int64_t


cdef inline double entry(double x, double factor, Product product) noexcept nogil:
    return factor * x * x if product == SQUARES else factor * x


cdef inline double gather(
    const real* x, const integer* index, Py_ssize_t n, Product product,
    const double* v, Py_ssize_t origin,
) noexcept nogil:
    cdef vec sums = splat(0), values
    cdef Py_ssize_t i = 0, k
    while i + LANES <= n:
        prefetch(x + i + LEAD)
        values = load_first(x + i, LANES)
        if product == SQUARES:
            sums = sums + picked(v, index + i, origin) * values * values
        else:
            sums = sums + picked(v, index + i, origin) * values
        i += LANES
    cdef double rest = 0
    for k in range(i, n):
        rest += entry(x[k], v[index[k] - origin], product)
    return total(sums) + rest


cdef inline void scatter(
    const real* x, const integer* index, Py_ssize_t n, Product product,
    double factor, double* out, Py_ssize_t origin,
) noexcept nogil:
    """A line's indices are distinct, so four loads may go ahead of their stores."""
    cdef double sums[4]
    cdef Py_ssize_t i = 0, k
    while i + 4 <= n:
        prefetch(index + i + LEAD)
        for k in range(4):
            sums[k] = out[index[i + k] - origin] + entry(x[i + k], factor, product)
        for k in range(4):
            out[index[i + k] - origin] = sums[k]
        i += 4
    for k in range(i, n):
        out[index[k] - origin] += entry(x[k], factor, product)


cdef inline void multiply_compressed(
    const real* x, const integer* index, const Columns* block, const Tile* tile, Product product,
    double* by_row, double* by_column,
) noexcept nogil:
    cdef Py_ssize_t i, j, a, n
    cdef const Py_ssize_t* cut
    if block.format == SPARSE_ROWS:
        for i in range(tile.count):
            cut = block.pointer + row_at(tile, i)
            a, n = cut[0], cut[1] - cut[0]
            if product == SCORES:
                by_row[i] += gather(x + a, index + a, n, product, by_column, 0)
            else:
                scatter(x + a, index + a, n, product, by_row[i], by_column, 0)
        return
    cut = block.pointer + tile.start // block.pitch * block.width
    for j in range(block.width):
        a, n = cut[j], cut[block.width + j] - cut[j]
        if product != SCORES:
            by_column[j] += gather(x + a, index + a, n, product, by_row, tile.start)
        else:
            scatter(x + a, index + a, n, product, by_column[j], by_row, tile.start)


cdef inline void multiply_sparse(
    const real* x, const Columns* block, const Tile* tile, Product product,
    double* by_row, double* by_column,
) noexcept nogil:
    if block.long_index:
        multiply_compressed(x, <const int64_t*>block.index, block, tile, product, by_row, by_column)
    else:
        multiply_compressed(x, <const int32_t*>block.index, block, tile, product, by_row, by_column)


cdef inline Py_ssize_t index_at(const Columns* block, Py_ssize_t k) noexcept nogil:
    if block.long_index:
        return (<const int64_t*>block.index)[k]
    return (<const int32_t*>block.index)[k]


cdef inline double value_at(const Columns* block, Py_ssize_t k) noexcept nogil:
    if block.single:
        return (<const float*>block.values)[k]
    return (<const double*>block.values)[k]
