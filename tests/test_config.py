import doctest
import os
import platform

import numpy as np
import pytest

import sipblas
from tests.support import ROOT, run_python

CONFIG = sipblas.show_config(mode="dicts")


@pytest.mark.once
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


@pytest.mark.once
def test_a_tier_that_the_cpu_lacks_is_an_error_at_import():
    foreign = "neon" if platform.machine() == "x86_64" else "avx2"
    done = run_python("import sipblas", check=False, SIPBLAS_TIER=foreign)
    assert f"ImportError: SIPBLAS_TIER is '{foreign}'" in done.stderr
    assert ", ".join(CONFIG["tiers"]) in done.stderr


@pytest.mark.once
def test_the_module_prints_the_report():
    report = run_python("import runpy; runpy.run_module('sipblas')").stdout
    assert f"tier:      {CONFIG['tier']}\n" in report
    assert ("serial build" in report) != CONFIG["openmp"]


def test_an_unknown_mode():
    with pytest.raises(ValueError, match=r"mode must be .* got 'json'"):
        sipblas.show_config("json")


@pytest.mark.parametrize(
    "module", [sipblas, sipblas.blas, sipblas.opm], ids=lambda module: module.__name__
)
def test_docstring_examples(module):
    runner = doctest.DocTestRunner()
    for name in module.__all__:
        text = getattr(module, name).__doc__
        if getattr(getattr(module, name), "__module__", "").startswith("sipblas"):
            names = {"np": np, "sipblas": sipblas}
            runner.run(doctest.DocTestParser().get_doctest(text, names, name, None, 0))
    assert runner.tries > 0
    assert runner.failures == 0


@pytest.mark.once
def test_readme_example():
    failed, attempted = doctest.testfile(str(ROOT / "README.md"), module_relative=False)
    assert attempted > 0
    assert failed == 0
