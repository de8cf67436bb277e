"""Which of the tiers that a CPU can run is used."""

import os
from collections.abc import Callable, Sequence

# A matrix engine's tier, and the tier whose vector kernels it shares.
VECTOR_TIERS = {"amx": "avx512bf16", "sme": "sve512"}
# These are used only when asked for, until their tests have passed on real hardware.
ON_REQUEST = ("amx",)


def choose_tier(runnable: Sequence[str], request_tiles: Callable[[], int]) -> str:
    """`runnable` has the best last. `request_tiles` returns an errno if AMX is refused."""
    best = [tier for tier in runnable if tier not in ON_REQUEST][-1]
    tier = os.environ.get("SIPBLAS_TIER") or best
    if tier not in runnable:
        raise ImportError(
            f"SIPBLAS_TIER is {tier!r}, but the tiers that this CPU can run are "
            f"{', '.join(runnable)}; name one of them, or unset it to get the best"
        )
    if tier == "amx" and (error := request_tiles()):
        raise ImportError(
            f"SIPBLAS_TIER is 'amx', but Linux refused this process the tiles: "
            f"{os.strerror(error)}. It does so if a thread has a small signal stack, or in a "
            f"sandbox; import sipblas earlier, or unset SIPBLAS_TIER to get {best}"
        )
    return tier
