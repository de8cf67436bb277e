from sipblas.kernels.common.table cimport Table
from sipblas.kernels.common.types cimport Caches


cdef const Table *common
cdef Caches caches
cdef bint streams

cdef const void *family_table(const char *family) except NULL
cdef const void *engine_table(const char *family) except NULL
