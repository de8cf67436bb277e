"""Runs the operators' tests and the example on the double, and shows that the double is strict."""

import re
import subprocess
import sys

import pytest

from tests.support import ROOT, run_python

pytestmark = pytest.mark.usefixtures("with_double")


@pytest.mark.parametrize(
    ("chip", "generation", "version"),
    [
        ("Ascend910B4", "older", "9.0.1"),
        ("Ascend910_9391", "later", "9.1.0"),
        ("Ascend950PR_9599", "later", "9.2.0-beta.1"),
    ],
)
def test_the_operators(monkeypatch, chip, generation, version):
    monkeypatch.setenv("DOUBLE_VERSION", version)
    monkeypatch.setenv("DOUBLE_CHIP", chip)
    monkeypatch.setenv("DOUBLE_GENERATION", generation)
    run = [sys.executable, "-m", "pytest", "--capture=sys", "-rN"]
    run += [f"tests/api/acl/{name}.py" for name in ("operators", "signals")]
    subprocess.run(run, cwd=ROOT, check=True)


def test_the_example():
    report = run_python(
        "import runpy; runpy.run_path('examples/ascend.py', None, '__main__')"
    ).stdout
    assert "Ascend910B4" in report
    assert "An echo at sample 300. Relative error" in report
    assert "A slot in" in report


@pytest.mark.skipif(not (ROOT / "benchmarks").exists(), reason="needs the repository")
def test_the_timings_have_a_row_for_each_operator():
    report = run_python("from benchmarks import npu; npu.main(shrink=256)").stdout
    assert len(re.findall(r"(?m)^\w+ [\dx]+( +\d+\.\d{3}){3}$", report)) == 9


@pytest.mark.parametrize(
    ("misuse", "offence"),
    [
        ("pass", None),
        ("ctypes.string_at(x, 1)", "Segmentation fault"),
        ("b.allocate(8)", "a leaked allocation"),
        ("b.create_event()", "a leaked event"),
        ("b.plan_product('gemm', True)", "a leaked (plan|allocation)"),
        ("b.mul(stream, False, 4, x, x, y); b.free(x)", "freed while queued work needs it"),
        ("b.free(x); b.mul(stream, False, 4, x, x, y)", "not live device memory"),
        ("b.mul(stream, False, 9, x, x, y)", "not live device memory"),
        ("b.mul(stream, False, 4, x, x, y); b.download(host, y, 8)", "races with queued work"),
        ("b.mul(0, False, 4, x, x, y)", "not a live stream"),
        ("b.mul(stream, False, 4, x + 8, x, y)", "not aligned to 32 bytes"),
        ("b.mul(stream, False, 4, x, y, y)", "overlaps an operand"),
        ("b.queue_copy(stream, y + 8, x, 8)", "not aligned to 64 bytes"),
        ("b.plan_transform(b.C2C, False, 3, 53 * 8)", "past the plan's workspace"),
        ("b.plan_transform(b.C2C, False, 3, 16, 64)", "past the plan's workspace"),
        ("ThreadPoolExecutor().submit(b.allocate, 8).result()", "this thread has no context"),
        ("b.set_device(1); b.synchronize_stream(stream)", "another context's stream"),
    ],
)
def test_the_double_punishes(misuse, offence):
    done = run_python(
        f"""
        import ctypes, faulthandler
        from concurrent.futures import ThreadPoolExecutor
        from sipblas.acl import _binding as b, _libraries

        faulthandler.enable()
        _libraries.load(), b.initialize(), b.set_device(0)
        stream, x, y = b.create_stream(), b.allocate(64), b.allocate(64)
        host = ctypes.addressof(buffer := ctypes.create_string_buffer(64))
        {misuse}
        b.free(x), b.free(y), b.destroy_stream(stream), b.reset_device(0), b.finalize(True)
        """,
        check=offence is None,
        DOUBLE_VERSION="9.0.0",
    )
    assert (done.returncode == 0) == (offence is None)
    assert re.search(offence or "^$", done.stderr)
