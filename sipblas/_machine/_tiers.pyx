"""Chooses, once and at import, the tier whose kernels every operator calls."""

import os

from sipblas._kernels cimport MAX_TIERS, Size, Tier, runnable_tiers, streaming_pays

cdef Tier[MAX_TIERS] tiers
RUNNABLE = tuple([tiers[i].name.decode() for i in range(runnable_tiers(tiers))])
ACTIVE = os.environ.get("SIPBLAS_TIER") or RUNNABLE[-1]
if ACTIVE not in RUNNABLE:
    raise ImportError(
        f"SIPBLAS_TIER is {ACTIVE!r}, but the tiers that this CPU can run are "
        f"{', '.join(RUNNABLE)}; name one of them, or unset it to get the best"
    )
kernels = tiers[<int>RUNNABLE.index(ACTIVE)].kernels
streams = streaming_pays()


def spin(Size rounds, bint bfloat16):
    """Run multiply-adds at this core's peak, and return the floating-point operations done."""
    cdef double operations
    with nogil:
        operations = kernels.spin(rounds, bfloat16)
    return operations
