# The fused pass for small batches of a plain leg, whose rows are whole vectors, already in cache.
# There the general pass spends much of its time on finding its way.
#
# The padding before the intercept gets the intercept's gradient too, and the update ignores it.

cdef enum:
    ROWS = 8  # that go abreast
    SMALL = 2048  # values in a tile that fits L1 together with the next


cdef inline vec fused_row(
    const Batch* batch, Py_ssize_t i, const double* theta, double* gradient
) noexcept nogil:
    """Row i alone stays in registers, since the next row's score must wait for it."""
    cdef const double* x = <const double*>batch.blocks.values + i * batch.blocks.pitch
    cdef Py_ssize_t v, length = vectors(batch.blocks.width)
    cdef vec sums = splat(0), w = splat(batch.weight[i] if batch.weight else 1)
    for v in reversed(range(length)):  # as the update delivers them
        sums = sums + load(x + v * LANES) * load(theta + (v + 1) * LANES)
    cdef double z = total(sums) + (theta[HEAD] + (batch.offset[i] if batch.offset else 0))
    cdef Terms t = weighted(batch.link, batch.loss, splat(z), splat(batch.label[i]), w)
    store(gradient, t.slope)
    for v in reversed(range(length)):
        store(gradient + (v + 1) * LANES, t.slope * load(x + v * LANES))
    return t.loss * (1.0 / LANES)


cdef inline bint is_small(const Batch* batch, const Tile* tile) noexcept nogil:
    return tile.count % ROWS == 0 and tile.count * batch.blocks.pitch <= SMALL


cdef inline vec fused_small(
    const Batch* batch, const Tile* tile, const double* theta, double* gradient
) noexcept nogil:
    cdef Py_ssize_t pitch = batch.blocks.pitch, ahead = tile.count * pitch, i
    cdef const double* x = <const double*>batch.blocks.values + tile.start * pitch
    start_scores(batch, tile, theta, batch.offset)
    for i in range(tile.count // ROWS):
        score_rows(x + i * ROWS * pitch, pitch, theta + LANES, batch.z + i * ROWS)
    cdef vec loss = link_tile(batch, tile)
    for i in range(tile.count // ROWS):
        add_rows(x + i * ROWS * pitch, pitch, ahead, batch.z + i * ROWS, gradient)
    return loss


cdef inline void score_rows(
    const double* x, Py_ssize_t pitch, const double* slopes, double* z
) noexcept nogil:
    cdef vec sums[ROWS]
    cdef Py_ssize_t v, k
    for k in range(ROWS):
        sums[k] = splat(0)
    for v in range(vectors(pitch)):
        for k in range(ROWS):
            sums[k] = sums[k] + load(x + k * pitch + v * LANES) * load(slopes + v * LANES)
    for k in range(ROWS // 4):
        add_totals(z + 4 * k, sums + 4 * k)


cdef inline void add_rows(
    const double* x, Py_ssize_t pitch, Py_ssize_t ahead, const double* residual, double* gradient
) noexcept nogil:
    cdef vec r[ROWS]
    cdef vec sums = splat(0)
    cdef Py_ssize_t v, k
    for k in range(ROWS):
        r[k] = splat(residual[k])
        sums = sums + r[k]
    add_to(gradient, sums)
    for v in range(vectors(pitch)):
        sums = splat(0)
        for k in range(ROWS):
            prefetch_near(x + k * pitch + v * LANES + ahead)
            sums = sums + r[k] * load(x + k * pitch + v * LANES)
        add_to(gradient + (v + 1) * LANES, sums)
