# The strided walk: cuts the axes that several operands share into numbered tiles.
#
# Up to three axes have a role, and a tile spans several steps of those. Threads share the tiles.

cimport numpy as cnp
from libc.stdlib cimport labs

from sipblas._arrays cimport stride_from_end
from sipblas._kernels cimport Size, ceil_div

cdef enum:
    MAX_OPERANDS = 5
    MAX_AXES = 64 + 3
    ROLES = 3
    NO_ROLE = ROLES
    # With this many tasks a thread, the last one to finish is not much later than the first.
    TASKS_PER_THREAD = 16

cdef struct Axis:
    Size size, tile
    Size stride[MAX_OPERANDS]
    int role

cdef struct Walk:
    int ndim
    Axis axes[MAX_AXES]
    char *data[MAX_OPERANDS]

cdef struct Tile:
    char *data[MAX_OPERANDS]
    Size size[ROLES + 1]


cdef inline Axis single_step() noexcept:
    cdef Axis axis
    cdef int operand
    axis.size, axis.tile, axis.role = 1, 1, NO_ROLE
    for operand in range(MAX_OPERANDS):
        axis.stride[operand] = 0
    return axis


cdef inline bint continues(const Axis *outer, const Axis *inner) noexcept:
    cdef int operand
    for operand in range(MAX_OPERANDS):
        if outer.stride[operand] != inner.size * inner.stride[operand]:
            return False
    return True


cdef inline int start_walk(Walk *walk, tuple arrays, int core_ndim) except -1:
    """Walk all but the last `core_ndim` axes of arrays[0], to which the others broadcast.

    The axes are put in its memory order and merged where possible. There is at least one.
    """
    cdef cnp.ndarray first = arrays[0]
    cdef Axis axis
    cdef int i, place, operand, count = 0
    for operand in range(MAX_OPERANDS):
        walk.data[operand] = (<cnp.ndarray>arrays[operand]).data if operand < len(arrays) else NULL
    for i in range(first.ndim - core_ndim):
        if first.shape[i] == 1:
            continue
        axis = single_step()
        axis.size = first.shape[i]
        for operand in range(len(arrays)):
            axis.stride[operand] = stride_from_end(arrays[operand], i - first.ndim)
        place = count
        while place and labs(walk.axes[place - 1].stride[0]) < labs(axis.stride[0]):
            walk.axes[place] = walk.axes[place - 1]
            place -= 1
        walk.axes[place] = axis
        count += 1
    if count == 0:
        walk.axes[0] = single_step()
    walk.ndim = 1
    for i in range(1, count):
        axis = walk.axes[i]
        if continues(&walk.axes[walk.ndim - 1], &axis):
            walk.ndim -= 1
            axis.size *= walk.axes[walk.ndim].size
        walk.axes[walk.ndim] = axis
        walk.ndim += 1
    return 0


cdef inline Axis *add_axis(Walk *walk) noexcept:
    walk.axes[walk.ndim] = single_step()
    walk.ndim += 1
    return &walk.axes[walk.ndim - 1]


cdef inline void cut(Axis *axis, int role, Size limit, Size multiple=1) noexcept:
    """Give an axis a role, in even tiles of about `limit` steps that are multiples if they can."""
    cdef Size tile = ceil_div(axis.size, ceil_div(axis.size, max(limit, 1)))
    axis.role = role
    axis.tile = min(ceil_div(tile, multiple) * multiple, axis.size)


cdef inline Axis *batch_axis(Walk *walk, int ndim) noexcept:
    """Of the first `ndim` axes, the innermost that can fill vector lanes, or else the longest."""
    cdef Axis *best = &walk.axes[ndim - 1]
    cdef int i
    for i in reversed(range(ndim - 1)):
        if best.size < 12 and walk.axes[i].size > best.size:
            best = &walk.axes[i]
    return best


cdef inline Size count_tiles(const Walk *walk) noexcept:
    cdef Size i, count = 1
    for i in range(walk.ndim):
        count *= ceil_div(walk.axes[i].size, walk.axes[i].tile)
    return count


cdef inline Tile locate(const Walk *walk, Size index) noexcept nogil:
    cdef Tile tile
    cdef const Axis *axis
    cdef Size tiles, start
    cdef int i, operand
    for i in range(ROLES):
        tile.size[i] = 1
    for operand in range(MAX_OPERANDS):
        tile.data[operand] = walk.data[operand]
    for i in reversed(range(walk.ndim)):
        axis = &walk.axes[i]
        start = 0
        if axis.tile < axis.size:
            tiles = ceil_div(axis.size, axis.tile)
            start = index % tiles * axis.tile
            index //= tiles
        tile.size[axis.role] = min(axis.tile, axis.size - start)
        for operand in range(MAX_OPERANDS):
            tile.data[operand] += start * axis.stride[operand]
    return tile


cdef inline void share_out(Walk *walk, Axis *axis, Size tasks, Size multiple) noexcept:
    """Cut an axis finer, until the walk has about `tasks` tiles."""
    cdef Size pieces = ceil_div(tasks, count_tiles(walk))
    if pieces > 1:
        cut(axis, axis.role, ceil_div(axis.tile, pieces), multiple)
