"""The compiled modules pass 32-bit integers to SciPy's BLAS and LAPACK. setup.py runs this too."""

import scipy

if scipy.show_config("dicts")["Build Dependencies"]["blas"].get("cython blas ilp64"):
    raise ImportError(
        "sipblas needs a SciPy whose cython_blas takes 32-bit integers, and this one's takes "
        "64-bit ones: install SciPy's own wheel, or build it with -Dcython-blas-abi=lp64"
    )
