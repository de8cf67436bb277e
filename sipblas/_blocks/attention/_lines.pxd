from sipblas.kernels.attention.table cimport HeadKernel, Kernels
from sipblas.kernels.common.types cimport Rows, Size
from sipblas.kernels.nn.table cimport Sums
from sipblas._blocks._steps cimport Grid, Linear, Tiling, Workspace
from sipblas._blocks.attention._heads cimport Keys

cdef struct Job:
    void *loop  # a LineLoop
    Grid x, out
    const float *mask
    float *bias
    Size parts  # the tasks that share a line

# One task's line, and how it divides its scratch.
cdef struct Line:
    const Job *job
    Size index, length
    Workspace space
    Keys keys
    float *queries  # for each block of a tile, a row for each channel
    float *head  # one head's results for one block
    Sums attended
    char *end


cdef class LineLoop:
    cdef readonly dict layers
    cdef const Kernels *kernels
    cdef Tiling tiling
    cdef Linear value, gate, output
    cdef Size heads, key_heads, width
    cdef float inf

    # Each kind of attention has its own form of these three.
    cdef void prepare_line(self, Line *line) noexcept nogil
    cdef void attend_tile(self, Line *line, Size start, Size count) noexcept nogil
    cdef Size keys_met(self, Size length) noexcept

    cdef Line line_of(self, const Job *job, Size index, char *scratch) noexcept nogil
    cdef Size project_values(self, const Line *line, Size start) noexcept nogil
    cdef void run_heads(self, HeadKernel kernel, const Line *line, Size start,
                        Size count) noexcept nogil
    cdef void run_task(self, const Job *job, Size index, char *scratch) noexcept nogil


cdef void project_heads(const Line *line, const Linear *layer, Size start, Size count,
                        float *to) noexcept nogil
cdef void project_to_lanes(const Workspace *space, const Linear *layer, Size count, Rows to,
                           Size block_stride) noexcept nogil
