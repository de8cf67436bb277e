from sipblas._call._operands cimport MAX_AXES, Operands
from sipblas.kernels.common.types cimport Size

cdef enum:
    IN_PLACE = -1

# When pieces run side by side. ALWAYS is for a loop that keeps to one thread, as NumPy does, and
# NEVER for one whose pieces may be long, or are sized for all the threads.
cdef enum Tasks:
    NEVER, IF_CONVERTED, ALWAYS

# Where a piece lies in the call.
cdef struct Position:
    Size start[MAX_AXES]
    # Whether the results hold the sum over the earlier pieces, and whether there are later ones.
    bint adds, continues

# An operator's loop, and what it needs of its operands.
cdef struct Loop:
    int (*compute)(Operands *piece, const Position *position, void *options) except -1
    # The format through which an operand must pass, or IN_PLACE. OTHER_FORMAT keeps its type.
    # Either way it is then dense and conjugated, with its core axes innermost and in order.
    int (*staging)(const Operands *o, int index, const void *options) noexcept
    void *options
    unsigned whole  # a bit for each core axis that must not be cut
    int summed  # the core axis that the results are summed over, or -1
    # Limits on one piece, or 0: of that axis, of the batch, and of all its axes together.
    Size longest_sum, largest_batch
    double most_work
    # From this axis on, batch axes are laid just outside the last core axis, and are cut last.
    int folded_from
    Tasks tasks

cdef int usual_staging(const Operands *o, int index, const void *options) noexcept
cdef int run(Operands *o, const Loop *loop) except -1


cdef inline Loop loop_of(int (*compute)(Operands *, const Position *, void *) except -1,
                         void *options) noexcept:
    """One that takes what the kernels read and write, or else double precision."""
    return Loop(compute, usual_staging, options, 0, -1, 0, 0, 0, MAX_AXES, IF_CONVERTED)
