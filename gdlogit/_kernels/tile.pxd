# cython: cdivision=True
"""What the storage formats share: a block of columns, a tile of rows, and three products."""

cdef enum Format:
    DENSE_ROWS, DENSE_COLUMNS, CODES, SPARSE_ROWS, SPARSE_COLUMNS

cdef enum Product:
    SCORES  # by_row += X by_column
    GRADIENT  # by_column += X' by_row
    SQUARES  # by_column += (X * X)' by_row

cdef struct Columns:
    Format format
    bint single  # float32 values
    bint long_index  # int64 indices
    bint centred  # whether any centre is not 0
    bint spills  # dense columns: a tile outgrows L2, and L3 is slow
    Py_ssize_t width
    const void* values
    Py_ssize_t pitch  # dense: values from one line to the next; sparse columns: rows in a band
    const double* centre  # dense: subtracted from each column, and padded with zeros
    const void* index  # codes: int32, with `values` in float64, or NULL for ones
    const Py_ssize_t* pointer

cdef struct Tile:
    Py_ssize_t start, count
    Py_ssize_t ahead  # the tile to prefetch starts this much later
    const Py_ssize_t* order  # the row at each position; NULL for the rows as they come
    bint prefetch_all  # during the scores, since nothing later will prefetch the second half

cdef struct Classes:
    Py_ssize_t count
    Py_ssize_t room, pitch  # from one class to the next, in by_row and in by_column


cdef inline Py_ssize_t row_at(const Tile* tile, Py_ssize_t i) noexcept nogil:
    return tile.order[tile.start + i] if tile.order else tile.start + i
