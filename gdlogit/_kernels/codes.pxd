# cython: cdivision=True
"""Products of a block of category codes: each row has one entry, in the column of its level."""

from libc.stdint cimport int32_t

from gdlogit._kernels.tile cimport SCORES, SQUARES, Columns, Product, Tile, row_at


cdef inline Py_ssize_t code_at(const Columns* block, Py_ssize_t row) noexcept nogil:
    return (<const int32_t*>block.index)[row]


cdef inline double coded_value(const Columns* block, Py_ssize_t row) noexcept nogil:
    """0 for a row with the code -1, which has no entry."""
    cdef double x = (<const double*>block.values)[row] if block.values else 1.0
    return x * (code_at(block, row) >= 0)


cdef inline void multiply_codes(
    const Columns* block, const Tile* tile, Product product, double* by_row, double* by_column
) noexcept nogil:
    """Rows without an entry add 0 to the first column, since a branch could not be predicted."""
    cdef Py_ssize_t i, row, j
    cdef double x
    for i in range(tile.count if block.width else 0):
        row = row_at(tile, i)
        j = max(code_at(block, row), 0)
        x = coded_value(block, row)
        if product == SCORES:
            by_row[i] += x * by_column[j]
        else:
            by_column[j] += by_row[i] * x * (x if product == SQUARES else 1.0)


cdef inline void unpack_codes(
    const Columns* block, Py_ssize_t start, Py_ssize_t count, double* out, Py_ssize_t pitch
) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(count if block.width else 0):
        for j in range(block.width):
            out[i * pitch + j] = 0
        out[i * pitch + max(code_at(block, start + i), 0)] = coded_value(block, start + i)
