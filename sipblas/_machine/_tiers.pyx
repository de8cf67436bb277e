"""Chooses, once and at import, the tier whose kernels every operator calls."""

from sipblas._machine._caches import cache_sizes
from sipblas._machine._choice import VECTOR_TIERS, choose_tier


cdef extern from "kernels/dispatch.h" namespace "sipblas":
    enum:
        MAX_TIERS

    int runnable_tiers(const char **names)
    const void *find_table(const char *tier, const char *family, const char *unit)
    int request_tiles()
    bint streaming_pays()

cdef const char *names[MAX_TIERS]
RUNNABLE = tuple([names[i].decode() for i in range(runnable_tiers(names))])
ACTIVE = choose_tier(RUNNABLE, lambda: request_tiles())
ENGINE = ACTIVE if ACTIVE in VECTOR_TIERS else "vector"
cdef bytes vector_tier = VECTOR_TIERS.get(ACTIVE, ACTIVE).encode(), engine = ENGINE.encode()


cdef const void *family_table(const char *family) except NULL:
    """The table of kernels/<family>/table.h, with the active tier's vector kernels."""
    cdef const void *table = find_table(vector_tier, family, "unit")
    if not table:
        raise ImportError(f"this build has no kernels named {family.decode()}")
    return table


cdef const void *engine_table(const char *family) except NULL:
    """The same on the tier's matrix engine, if it has such kernels. Those it lacks are null."""
    cdef const void *table = find_table(vector_tier, family, engine)
    return table if table else family_table(family)


common = <const Table *>family_table("common")
caches.l1, caches.l2 = cache_sizes()
streams = streaming_pays()
