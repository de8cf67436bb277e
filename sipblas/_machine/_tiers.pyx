"""Chooses, once and at import, the tier whose kernels every operator calls."""

import os

from sipblas.kernels.common.types cimport Size
from sipblas.kernels.gemm.table cimport Engine
from sipblas.kernels.gemm.table cimport Table as Engines

from sipblas._machine._caches import cache_sizes


cdef extern from "kernels/dispatch.h" namespace "sipblas":
    enum:
        MAX_TIERS

    int runnable_tiers(const char **names)
    const void *find_table(const char *tier, const char *family)
    bint streaming_pays()

cdef const char *names[MAX_TIERS]
RUNNABLE = tuple([names[i].decode() for i in range(runnable_tiers(names))])
ACTIVE = os.environ.get("SIPBLAS_TIER") or RUNNABLE[-1]
if ACTIVE not in RUNNABLE:
    raise ImportError(
        f"SIPBLAS_TIER is {ACTIVE!r}, but the tiers that this CPU can run are "
        f"{', '.join(RUNNABLE)}; name one of them, or unset it to get the best"
    )


cdef const void *family_table(const char *family) except NULL:
    """The table of kernels/<family>/table.h on the active tier."""
    cdef const void *table = find_table(names[<int>RUNNABLE.index(ACTIVE)], family)
    if not table:
        raise ImportError(f"this build has no kernels named {family.decode()}")
    return table


common = <const Table *>family_table("common")
caches.l1, caches.l2 = cache_sizes()
streams = streaming_pays()


def spin(Size rounds, bint bfloat16):
    """Run multiply-adds at this core's peak, and return the floating-point operations done."""
    cdef const Engines *engines = <const Engines *>family_table("gemm")
    cdef const Engine *engine = &engines.bfloat16 if bfloat16 else &engines.float32
    cdef double operations
    with nogil:
        operations = engine.spin(rounds)
    return operations
