"""What this installation runs on."""

import platform
from typing import Any

import ml_dtypes
import numpy as np

from sipblas._machine import _threads, _tiers

VERSION = "0.1.0"


def show_config(mode: str = "stdout") -> dict[str, Any] | None:
    """Report the tier and engine in use, the tiers that this CPU can run, and the threads.

    Parameters
    ----------
    mode : {"stdout", "dicts"}, optional
        Print the report, or return it.

    Returns
    -------
    dict or None
        With ``mode="dicts"``: ``"tier"``, ``"tiers"``, ``"threads"``, ``"openmp"``, ``"machine"``,
        the versions of sipblas, NumPy and ml_dtypes, and ``"engine"``, which does the matrix
        products: ``"sme"``, ``"amx"`` or ``"vector"``.

    Examples
    --------
    >>> "generic" in sipblas.show_config(mode="dicts")["tiers"]
    True
    """
    if mode not in ("stdout", "dicts"):
        raise ValueError(f'mode must be "stdout" or "dicts", got {mode!r}')
    config = {
        "sipblas": VERSION,
        "machine": platform.machine(),
        "tier": _tiers.ACTIVE,
        "engine": _tiers.ENGINE,
        "tiers": list(_tiers.RUNNABLE),
        "threads": _threads.default_threads(),
        "openmp": _threads.HAS_OPENMP,
        "numpy": np.__version__,
        "ml_dtypes": ml_dtypes.__version__,
    }
    if mode == "dicts":
        return config
    config["tiers"] = ", ".join(_tiers.RUNNABLE)
    config["openmp"] = "yes" if _threads.HAS_OPENMP else "no: this is a serial build"
    for key, value in config.items():
        print(f"{key + ':':11}{value}")
    return None
