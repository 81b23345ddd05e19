# Predictions, made from a tile of scores while it is in cache.

from gdlogit._kernels.dense cimport is_near, prefetch_rest
from gdlogit._kernels.links cimport Chances, chances, cross_entropy
from gdlogit._kernels.softmax cimport normalise

cdef enum Output:
    SCORE, PROBABILITY, LOG_PROBABILITY


cdef inline void predict_vector(
    const Batch* batch, double* z, Output output, bint both
) noexcept nogil:
    """For a binary model, `both` puts the non-event first, as if it were a class."""
    cdef Chances p
    cdef vec score = load(z)
    if batch.classes > 1:
        normalise(z, batch.room, batch.classes, output == LOG_PROBABILITY)
        return
    if output == PROBABILITY:
        p = chances(batch.link, score)
    else:
        p.event = -cross_entropy(batch.link, score, positive(splat(1))).loss
        p.other = -cross_entropy(batch.link, score, positive(splat(0))).loss
    store(z, p.other)
    store(z + both * batch.room, p.event)


cdef inline vec predict_vectors(
    Batch batch, const Tile* tile, Output output, bint both
) noexcept nogil:
    cdef vec check = splat(0)
    cdef Py_ssize_t count = tile.count, v, k, i
    for v in range(vectors(count)):
        i = v * LANES
        for k in range(batch.classes):
            check = check + 0.0 * load_doubles(batch.z + k * batch.room + i, count - i)
        if output != SCORE:
            predict_vector(&batch, batch.z + i, output, both)
        if not tile.prefetch_all:
            prefetch_rest(batch.blocks, tile, i)
    return check


cdef vec predict_tile(
    const Batch* batch, const Tile* tile, Output output, bint both
) noexcept nogil:
    """Replace the scores by the output. Returns zeros, or NaN if some score is not finite."""
    cdef Batch logit = batch[0]
    if batch.classes > 1 or batch.link != LOGIT or output != PROBABILITY:
        return predict_vectors(batch[0], tile, output, both)
    logit.classes, logit.link = 1, LOGIT  # as constants, for a loop without branches
    return predict_vectors(logit, tile, PROBABILITY, both)


cdef inline void write_tile(
    const Batch* batch, Py_ssize_t count, Py_ssize_t width, double* out
) noexcept nogil:
    cdef Py_ssize_t i, k
    for i in range(count * width // 8):
        prefetch(out + 2 * count * width + 8 * i)
    if width == 2:  # the compiler vectorises this case
        for i in range(count):
            out[2 * i], out[2 * i + 1] = batch.z[i], batch.z[batch.room + i]
        return
    for k in range(width):
        for i in range(count):
            out[i * width + k] = batch.z[k * batch.room + i]


def link_terms(Link link, const double[::1] z not None, bint event):
    """One outcome's cross-entropy at these scores, and its two derivatives."""
    cdef Py_ssize_t n = z.shape[0], v, i
    result = np.empty((3, padded(n)))
    cdef double[:, ::1] out = result
    cdef Terms t
    with nogil:
        for v in range(vectors(n)):
            i = v * LANES
            t = cross_entropy(link, load_doubles(&z[i], n - i), positive(splat(event)))
            store(&out[0, i], t.loss)
            store(&out[1, i], t.slope)
            store(&out[2, i], t.curvature)
    return result[:, :n]
