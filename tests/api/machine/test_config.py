import errno
import os
import platform

import numpy as np
import pytest

import sipblas
from sipblas._machine._choice import choose_tier
from tests.support import run_python

CONFIG = sipblas.show_config(mode="dicts")


def test_the_best_tier_is_used_unless_one_is_forced():
    best = [tier for tier in CONFIG["tiers"] if tier != "amx"][-1]
    assert CONFIG["tier"] == (os.environ.get("SIPBLAS_TIER") or best)
    assert CONFIG["engine"] == {"amx": "amx", "sme": "sme"}.get(CONFIG["tier"], "vector")
    code = "import sipblas; print(sipblas.show_config('dicts')['tier'])"
    assert run_python(code, SIPBLAS_TIER="generic").stdout == "generic\n"


def test_amx_is_asked_for_once_and_only_when_it_is_forced(monkeypatch):
    xeon, answers = ["generic", "avx512bf16", "amx"], [errno.ENOSPC, 0]
    monkeypatch.delenv("SIPBLAS_TIER", raising=False)
    assert choose_tier(xeon, answers.pop) == "avx512bf16"
    monkeypatch.setenv("SIPBLAS_TIER", "amx")
    assert choose_tier(xeon, answers.pop) == "amx"
    with pytest.raises(ImportError, match=r"refused .* No space left .* to get avx512bf16"):
        choose_tier(xeon, answers.pop)


def test_the_tiers_match_what_numpy_finds_in_the_cpu():
    has = np._core._multiarray_umath.__cpu_features__
    assert ("avx2" in CONFIG["tiers"]) == has["AVX2"]
    assert ("avx512" in CONFIG["tiers"]) == has["AVX512_SKX"]
    assert ("neon" in CONFIG["tiers"]) == has["ASIMD"]
    assert has.get("SVE") or not {"sve256", "sve512"} & set(CONFIG["tiers"])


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


def test_a_scipy_with_64_bit_integers_is_refused_clearly():
    code = """
        import scipy.__config__ as config
        config.CONFIG["Build Dependencies"]["blas"]["cython blas ilp64"] = True
        import sipblas
    """
    assert "ImportError: sipblas needs a SciPy whose" in run_python(code, False).stderr
