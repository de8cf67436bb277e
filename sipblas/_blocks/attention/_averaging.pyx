"""Averaging: the bias holds finished weights, and the mask's one row is 0 for the hidden keys."""

from libc.math cimport isfinite
from libc.string cimport memset

from sipblas._machine._threads cimport carry_on
from sipblas.kernels.common.types cimport Size
from sipblas._blocks.attention._lines cimport Line, LineLoop


cdef class Averaging(LineLoop):
    cdef void prepare_line(self, Line *line) noexcept nogil:
        cdef Size start = 0, i, head
        cdef float *values
        line.keys.count = line.length
        for i in range(line.length):
            line.keys.indices[i] = i
        while start < line.length and carry_on():
            start += self.project_values(line, start)
        # A weight of 0 would not hide a NaN. The layer norm has spread any to all channels.
        for i in range(start):
            for head in range(self.heads if line.job.mask[i] == 0 else 0):
                values = line.keys.values + (head * line.length + i) * self.width
                if not isfinite(values[0]):
                    memset(values, 0, self.width * sizeof(float))

    cdef void attend_tile(self, Line *line, Size start, Size count) noexcept nogil:
        self.run_heads(self.kernels.average, line, start, count)
