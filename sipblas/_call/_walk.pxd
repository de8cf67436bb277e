# The strided walk: cuts the axes that several operands share into numbered tiles.
#
# Up to three axes have a role, and a tile spans several steps of those. Threads share the tiles.

from libc.stdlib cimport labs

from sipblas._call._operands cimport MAX_AXES, MAX_OPERANDS, Operands
from sipblas.kernels.common.types cimport Size, ceil_div

cdef enum:
    ROLES = 3
    NO_ROLE = ROLES

cdef struct Axis:
    Size size, tile
    Size stride[MAX_OPERANDS]
    int role

cdef struct Walk:
    int ndim, count
    char *data[MAX_OPERANDS]
    Axis axes[MAX_AXES]

cdef struct Tile:
    char *data[MAX_OPERANDS]
    Size start[ROLES + 1]
    Size size[ROLES + 1]


cdef inline Axis *add_axis(Walk *walk, const Operands *o=NULL, int axis=0) noexcept:
    """One of the call's axes, or else one of a single step."""
    cdef Axis *added = &walk.axes[walk.ndim]
    cdef int operand
    added.size, added.tile, added.role = o.size[axis] if o else 1, 1, NO_ROLE
    for operand in range(walk.count):
        added.stride[operand] = o.operand[operand].stride[axis] if o else 0
    walk.ndim += 1
    return added


cdef inline bint continues(const Axis *outer, const Axis *inner, int count) noexcept:
    cdef int operand
    for operand in range(count):
        if outer.stride[operand] != inner.size * inner.stride[operand]:
            return False
    return True


cdef inline void start_walk(Walk *walk, const Operands *o, int first, int end=MAX_AXES) noexcept:
    """Walk the call's axes from `first` to before `end`.

    They are put in the first result's memory order, and merged where possible into one or more.
    """
    cdef Axis *axes = walk.axes
    cdef int i, place, count
    walk.ndim, walk.count = 0, o.count
    for i in range(o.count):
        walk.data[i] = o.operand[i].data
    for i in range(first, min(end, o.ndim)):
        if o.size[i] == 1:
            continue
        place = walk.ndim
        add_axis(walk, o, i)
        while place and labs(axes[place - 1].stride[0]) < labs(axes[place].stride[0]):
            axes[place - 1], axes[place] = axes[place], axes[place - 1]
            place -= 1
    if walk.ndim == 0:
        add_axis(walk)
    count, walk.ndim = walk.ndim, 1
    for i in range(1, count):
        if continues(&axes[walk.ndim - 1], &axes[i], walk.count):
            walk.ndim -= 1
            axes[i].size *= axes[walk.ndim].size
        axes[walk.ndim] = axes[i]
        walk.ndim += 1


cdef inline void cut(Axis *axis, int role, Size limit, Size multiple=1) noexcept:
    """Give an axis a role, in even tiles of about `limit` steps that are multiples if they can."""
    axis.role, axis.tile = role, axis.size
    if axis.size > limit:
        axis.tile = ceil_div(axis.size, ceil_div(axis.size, max(limit, 1)))
        axis.tile = min(ceil_div(axis.tile, multiple) * multiple, axis.size)


cdef inline Axis *innermost_free_axis(Walk *walk) noexcept:
    """If none is left, one of a single step, which the walk need not visit."""
    cdef int i
    for i in reversed(range(walk.ndim)):
        if walk.axes[i].role == NO_ROLE and walk.axes[i].size > 1:
            return &walk.axes[i]
    cdef Axis *spare = add_axis(walk)
    walk.ndim -= 1
    return spare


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
        if walk.axes[i].tile < walk.axes[i].size:
            count *= ceil_div(walk.axes[i].size, walk.axes[i].tile)
    return count


cdef inline void locate(const Walk *walk, Size index, Tile *tile) noexcept nogil:
    cdef const Axis *axis
    cdef Size tiles, start
    cdef int i, operand
    for i in range(ROLES):
        tile.start[i], tile.size[i] = 0, 1
    for operand in range(walk.count):
        tile.data[operand] = walk.data[operand]
    for i in reversed(range(walk.ndim)):
        axis = &walk.axes[i]
        start = 0
        if axis.tile < axis.size:
            tiles = ceil_div(axis.size, axis.tile)
            start = index % tiles * axis.tile
            index //= tiles
            for operand in range(walk.count):
                tile.data[operand] += start * axis.stride[operand]
        tile.start[axis.role], tile.size[axis.role] = start, min(axis.tile, axis.size - start)


cdef inline void share_out(Walk *walk, Axis *axis, Size tasks, Size multiple) noexcept:
    """Cut an axis finer, until the walk has about `tasks` tiles."""
    cdef Size pieces = ceil_div(tasks, count_tiles(walk)) if tasks > 1 else 1
    if pieces > 1:
        cut(axis, axis.role, ceil_div(axis.tile, pieces), multiple)
