"""What this machine offers: its best tier of kernels, its caches and its threads."""

from sipblas._machine import _scipy as _scipy
