import os
import platform

import numpy as np
import pytest

import sipblas
from tests.support import run_python

CONFIG = sipblas.show_config(mode="dicts")


def test_the_best_tier_is_used_unless_one_is_forced():
    assert CONFIG["tier"] == (os.environ.get("SIPBLAS_TIER") or CONFIG["tiers"][-1])
    code = "import sipblas; print(sipblas.show_config('dicts')['tier'])"
    assert run_python(code, SIPBLAS_TIER="generic").stdout == "generic\n"


def test_the_tiers_match_what_numpy_finds_in_the_cpu():
    has = np._core._multiarray_umath.__cpu_features__
    assert ("avx2" in CONFIG["tiers"]) == has["AVX2"]
    assert ("avx512" in CONFIG["tiers"]) == has["AVX512_SKX"]
    assert ("neon" in CONFIG["tiers"]) == has["ASIMD"]
    assert has["SVE"] or not {"sve256", "sve512"} & set(CONFIG["tiers"])


def test_a_tier_that_the_cpu_lacks_is_an_error_at_import():
    foreign = "neon" if platform.machine() == "x86_64" else "avx2"
    done = run_python("import sipblas", check=False, SIPBLAS_TIER=foreign)
    assert f"ImportError: SIPBLAS_TIER is '{foreign}'" in done.stderr
    assert ", ".join(CONFIG["tiers"]) in done.stderr


def test_the_module_prints_the_report():
    report = run_python("import runpy; runpy.run_module('sipblas')").stdout
    assert f"tier:      {CONFIG['tier']}\n" in report
    assert ("serial build" in report) != CONFIG["openmp"]


def test_an_unknown_mode():
    with pytest.raises(ValueError, match=r"mode must be .* got 'json'"):
        sipblas.show_config("json")
