# cython: cdivision=True
"""Products of a dense tile, a few contiguous lines at a time.

A line is a row in C order and a stretch of a column in Fortran order. Scores are dot products of
rows or a sum of columns, and the gradient is the reverse, so two loops serve every case. A Kind is
constant once these functions are inlined, so each case compiles to a loop without branches.
Several classes go abreast, so that each value loaded serves them all.

Memory is the bottleneck and must never idle: while computing the scores we prefetch the first
half of a tile's worth of lines, and while computing the gradient the second half. Columns are
fetched only a little ahead of their turn, since a wide tile of them is more than L2 holds. For the
same reason the gradient takes them backwards, beginning with those that are still there.
"""

from libc.float cimport DBL_MAX

from gdlogit._kernels.simd cimport (
    LANES, add_totals, at_most, is_intel, load, load_first, prefetch, prefetch_near, real, splat,
    store, total, vec,
)
from gdlogit._kernels.tile cimport (
    DENSE_ROWS, SCORES, SQUARES, Classes, Columns, Product, Tile, row_at,
)

cdef enum:
    ABREAST = 3 + LANES // 8  # as many classes as have their sums of 4 lines in registers
    NEAR = 16_384  # bytes
    LEAD = 24  # columns
    FAR_ROWS = 32  # how far ahead a shuffled row sets out for L2
    NEAR_ROWS = 12  # and for L1

cdef struct Kind:
    Product product
    bint by_rows, centred
    int abreast

cdef struct Lines:
    Kind kind
    int count  # 8 or 4, or 1 for those left over
    const void* start[8]
    const void* coming  # goes from memory to L2 meanwhile
    const void* next  # goes on to L1, if there is room
    Py_ssize_t pitch, half  # from line to line, and to the second half of what is coming
    bint last  # whether the second half falls to this product
    const double* centre  # runs along a row, but has one value for each column
    Py_ssize_t along, across  # from class to class, in the vectors along the lines and across them


cdef inline bint is_near(const Columns* block, Py_ssize_t rows) noexcept nogil:
    """Whether to fetch the next tile on to L1: if that holds two, or the tile is the least one.

    Long rows do not stay there, but it repeats those of their prefetches that were dropped.
    """
    cdef Py_ssize_t size = rows * block.pitch * (4 if block.single else 8)
    return block.format == DENSE_ROWS and (size <= NEAR or rows <= 4)


cdef inline Py_ssize_t place_of(
    const Columns* block, const Tile* tile, Py_ssize_t j
) noexcept nogil:
    """Where a column of the tile begins. Those past the last belong to the next tile."""
    return j * block.pitch if j < block.width else (j - block.width) * block.pitch + tile.ahead


cdef inline void prefetch_half(const real* coming, const Lines* lines, Py_ssize_t j) noexcept nogil:
    """Half as much as one vector of each line holds."""
    cdef int span = 64 // sizeof(real), k
    if lines.kind.by_rows:  # the rows to come are one stretch of memory
        for k in range((lines.count * LANES // 2 + span - 1) // span):
            prefetch(coming + (lines.count * j >> 1) + k * span)
    elif lines.count == 1:
        prefetch(coming + (j >> 1))
    else:
        for k in range(lines.count // 2):
            prefetch(coming + k * lines.pitch + j)


cdef inline void look_ahead(const real* _, const Lines* lines, Py_ssize_t j) noexcept nogil:
    cdef int span = 64 // sizeof(real), k
    if lines.kind.product == SCORES:
        prefetch_half(<const real*>lines.coming, lines, j)
        # A vector takes a whole cache line of each column, which is faster than L1 fills itself.
        if not lines.kind.by_rows and lines.kind.abreast == 1 and span == LANES:
            for k in range(lines.count):
                prefetch_near(<const real*>lines.start[k] + j + 8 * span)
    if not lines.last:
        return
    prefetch_half(<const real*>lines.coming + lines.half, lines, j)
    if lines.kind.by_rows and lines.kind.abreast == 1 and lines.next:
        for k in range((lines.count * LANES + span - 1) // span):
            prefetch_near(<const real*>lines.next + lines.count * j + k * span)


cdef inline vec element(
    const real* _, const Lines* lines, int line, Py_ssize_t j, Py_ssize_t n
) noexcept nogil:
    """n centred values of a line from position j on. The first argument only carries the type."""
    cdef vec x = load_first(<const real*>lines.start[line] + j, n)
    if lines.kind.centred and lines.kind.by_rows:
        x = x - load(lines.centre + j)
    elif lines.kind.centred:
        x = x - lines.centre[line]
    if lines.kind.product == SQUARES:  # capped, or a huge value of weight 0 would give 0 * inf
        x = at_most(x * x, splat(DBL_MAX))
    return x


cdef inline void dots_at(
    const real* X, const Lines* lines, Py_ssize_t j, Py_ssize_t n, const double* v, vec[][8] sums
) noexcept nogil:
    cdef vec x
    cdef int line, k
    look_ahead(X, lines, j)
    for line in range(lines.count):
        x = element(X, lines, line, j, n)
        for k in range(lines.kind.abreast):
            sums[k][line] = sums[k][line] + x * load(v + k * lines.along + j)


cdef inline void add_dots(
    const real* X, const Lines* lines, Py_ssize_t length, const double* v, double* out
) noexcept nogil:
    """out[line] += line . v"""
    cdef vec sums[ABREAST][8]
    cdef Py_ssize_t j = 0
    cdef int line, k
    for k in range(lines.kind.abreast):
        for line in range(lines.count):
            sums[k][line] = splat(0)
    while j + LANES <= length:
        dots_at(X, lines, j, LANES, v, sums)
        j += LANES
    if j < length:
        dots_at(X, lines, j, length - j, v, sums)
    for k in range(lines.kind.abreast):
        for line in range(lines.count // 4):
            add_totals(out + k * lines.across + 4 * line, sums[k] + 4 * line)
        if lines.count == 1:
            out[k * lines.across] += total(sums[k][0])


cdef inline void multiples_at(
    const real* X, const Lines* lines, Py_ssize_t j, Py_ssize_t n, vec[][8] factor, double* out
) noexcept nogil:
    cdef vec sums[ABREAST]
    cdef vec x
    cdef int line, k
    look_ahead(X, lines, j)
    for k in range(lines.kind.abreast):
        sums[k] = load(out + k * lines.along + j)
    for line in range(lines.count):
        x = element(X, lines, line, j, n)
        for k in range(lines.kind.abreast):
            sums[k] = sums[k] + x * factor[k][line]
    for k in range(lines.kind.abreast):
        store(out + k * lines.along + j, sums[k])


cdef inline void add_multiples(
    const real* X, const Lines* lines, Py_ssize_t length, const double* v, double* out
) noexcept nogil:
    """out += sum of v[line] * line"""
    cdef vec factor[ABREAST][8]
    cdef Py_ssize_t j = 0
    cdef int line, k
    for k in range(lines.kind.abreast):
        for line in range(lines.count):
            factor[k][line] = splat(v[k * lines.across + line])
    while j + LANES <= length:
        multiples_at(X, lines, j, LANES, factor, out)
        j += LANES
    if j < length:
        multiples_at(X, lines, j, length - j, factor, out)


cdef inline void multiply_lines(
    const real* X, const Columns* block, const Tile* tile, Classes classes, Kind kind,
    Py_ssize_t turn, Py_ssize_t first, int count, double* by_row, double* by_column,
) noexcept nogil:
    """The lines from `first` on, after `turn` others, while prefetching their share."""
    cdef Lines lines
    cdef double centres[8]  # a local copy stays in registers
    cdef Py_ssize_t pitch = block.pitch, middle, column
    cdef int line
    lines.kind, lines.count, lines.pitch = kind, count, pitch
    lines.last = kind.product != SCORES or tile.prefetch_all
    lines.centre = block.centre if kind.by_rows else &centres[0]
    lines.along = classes.pitch if kind.by_rows else classes.room
    lines.across = classes.room if kind.by_rows else classes.pitch
    X += tile.start * (pitch if kind.by_rows else 1)
    for line in range(count):
        lines.start[line] = X + (first + line) * pitch
        if kind.centred and not kind.by_rows:
            centres[line] = block.centre[first + line]
    # Perhaps past the end, which a prefetch does not mind.
    if kind.by_rows:
        lines.coming = X + tile.ahead * pitch + (first * pitch >> 1)
        lines.half = tile.count * pitch >> 1
        lines.next = X + (first + tile.count) * pitch if is_near(block, tile.count) else NULL
    elif count == 1:
        lines.coming, lines.half = X + tile.ahead + first * pitch, tile.count >> 1
    elif block.spills:  # anything more would push out columns that the gradient still needs
        lines.coming = X + (first + count * (kind.product == SCORES)) * pitch
        lines.half = count // 2 * pitch
    else:
        middle = block.width >> 1
        column = middle + (turn >> 1) + min(middle, <Py_ssize_t>LEAD)
        lines.coming = X + place_of(block, tile, column)
        lines.half = place_of(block, tile, column + middle) - place_of(block, tile, column)

    if kind.by_rows and kind.product == SCORES:
        add_dots(X, &lines, block.width, by_column, by_row + first)
    elif kind.by_rows:
        add_multiples(X, &lines, block.width, by_row + first, by_column)
    elif kind.product == SCORES:
        add_multiples(X, &lines, tile.count, by_column + first, by_row)
    else:
        add_dots(X, &lines, tile.count, by_row, by_column + first)


cdef inline void multiply_tile(
    const real* X, Columns block, Tile tile, Classes classes, Kind kind,
    double* by_row, double* by_column,
) noexcept nogil:
    cdef int group = 4 if kind.by_rows or kind.abreast > 1 else 8
    cdef Py_ssize_t n = tile.count if kind.by_rows else block.width, i = 0, first
    cdef bint backwards = not kind.by_rows and kind.product != SCORES
    while i + group <= n:
        first = n - n % group - group - i if backwards else i
        multiply_lines(X, &block, &tile, classes, kind, i, first, group, by_row, by_column)
        i += group
    if group > 4 and i + 4 <= n:
        multiply_lines(X, &block, &tile, classes, kind, i, i, 4, by_row, by_column)
        i += 4
    while i < n:
        multiply_lines(X, &block, &tile, classes, kind, i, i, 1, by_row, by_column)
        i += 1


cdef inline void multiply_centred(
    const real* X, const Columns* block, const Tile* tile, Classes classes, Kind kind,
    double* by_row, double* by_column,
) noexcept nogil:
    if block.centred:
        multiply_tile(X, block[0], tile[0], classes, kind, by_row, by_column)
    else:
        kind.centred = False
        multiply_tile(X, block[0], tile[0], classes, kind, by_row, by_column)


cdef inline void multiply_dense(
    const real* X, const Columns* block, const Tile* tile, Classes classes, Product product,
    int abreast, double* by_row, double* by_column,
) noexcept nogil:
    """For the first `abreast` classes. Shuffled rows have been put in order by then."""
    cdef Kind by_rows = Kind(product, True, True, abreast), by_columns = by_rows
    by_columns.by_rows = False
    if block.format == DENSE_ROWS:
        multiply_centred(X, block, tile, classes, by_rows, by_row, by_column)
    else:
        multiply_centred(X, block, tile, classes, by_columns, by_row, by_column)


cdef inline void prefetch_rest(const Columns* block, const Tile* tile, Py_ssize_t i) noexcept nogil:
    """What the gradient would prefetch during one vector of rows, for a pass that has none."""
    cdef Py_ssize_t size = block.pitch * (4 if block.single else 8), k
    cdef const char* X = <const char*>block.values + tile.start * size
    for k in range((LANES * size + 127) // 128):
        prefetch(X + (tile.ahead + (tile.count + i) // 2) * size + 64 * k)
    for k in range((LANES * size + 63) // 64):
        prefetch_near(X + (tile.count + i) * size + 64 * k)


cdef inline void prefetch_rows(const real* coming, const real* next, Py_ssize_t j) noexcept nogil:
    prefetch(coming + j)  # rows of a few columns defeat the hardware's
    if next:
        prefetch_near(next + j)


cdef inline void unpack_row(
    const real* row, const Columns* block, const real* coming, const real* next, double* out
) noexcept nogil:
    """Meanwhile the row `coming` goes to L2, and `next`, if any, on to L1."""
    cdef Py_ssize_t j = 0, last = block.width - LANES
    prefetch_rows(coming, next, block.width - 1)
    if last < 0:
        prefetch_rows(coming, next, 0)
        for j in range(block.width):
            out[j] = row[j] - block.centre[j]
        return
    while j < last:
        prefetch_rows(coming, next, j)
        store(out + j, load_first(row + j, LANES) - load(block.centre + j))
        j += LANES
    prefetch_rows(coming, next, last)  # this vector may overlap the one before
    store(out + last, load_first(row + last, LANES) - load(block.centre + last))


cdef inline void unpack_dense(
    const real* X, Columns block, Tile tile, double* out, Py_ssize_t pitch
) noexcept nogil:
    """Copy centred rows into the rows of out."""
    cdef const real* row
    cdef const real* coming
    cdef const real* next
    cdef Py_ssize_t i, j, far
    if block.format != DENSE_ROWS:
        for j in range(block.width):
            for i in range(tile.count):
                out[i * pitch + j] = X[j * block.pitch + row_at(&tile, i)] - block.centre[j]
    elif tile.order:  # each row is a full trip to memory, so many must be on their way
        far = 0 if is_intel() else FAR_ROWS  # there a stop in L2 only takes a second place in line
        for i in range(tile.count):
            coming = X + row_at(&tile, min(i + far, tile.count - 1)) * block.pitch
            next = X + row_at(&tile, min(i + NEAR_ROWS, tile.count - 1)) * block.pitch
            unpack_row(X + row_at(&tile, i) * block.pitch, &block, coming, next, out + i * pitch)
    else:
        for i in range(tile.count):
            row, next = X + (tile.start + i) * block.pitch, NULL
            unpack_row(row, &block, row + 8 * block.pitch, next, out + i * pitch)
