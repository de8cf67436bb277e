"""The first call of a process is as safe as any other."""

import copy
import pickle

import numpy as np
import pytest
import scipy.linalg

import sipblas
from tests.support import run_python
from tests.support.calls import PROTEIN, in_double, result_bits, valid_calls

# The calls arrive pickled, as the modules that make them import much that would hide an import.
START = """
import copy, os, pickle, signal, sys, threading, numpy as np, sipblas
with open(os.environ["CALLS"], "rb") as file:
    calls = pickle.load(file)

def is_right(name):
    function, keywords, right = calls[name]
    found = function(**copy.deepcopy(keywords))
    found = found if isinstance(found, tuple) else [found]
    return [np.asarray(each).tobytes() for each in found] == right

signal.alarm(200)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs code in a new process that has every operator's call, and its result here."""
    calls = valid_calls(3)
    for name, (function, keywords) in list(calls.items()):
        if name not in PROTEIN:
            calls[f"{name} in double"] = function, in_double(keywords)
    # These go to another library, which has threads of its own.
    ones = np.ones((300, 300), np.complex64)
    # Its inverse is exact and has no zeros, whose signs would depend on those threads.
    calls["large inverse"] = sipblas.inv_batched, {"a": (1 + 1j) * scipy.linalg.hadamard(512)}
    calls["large product"] = sipblas.gemm_batched, {"a": ones, "b": ones}
    for name, (function, keywords) in calls.items():
        calls[name] = function, keywords, result_bits(function, copy.deepcopy(keywords))
    path = tmp_path_factory.mktemp("first") / "calls"
    path.write_bytes(pickle.dumps(calls))
    return lambda code, **more: run_python(START + code, CALLS=str(path), **more).stdout


def test_no_call_imports_anything(run):
    """Imports on first use can deadlock between threads, and their locks outlive a fork.

    scipy.signal is slow to import, so it waits, and a lock of ours guards it.
    """
    code = """
from sipblas._call import _scipy_signal

class Watcher:
    def find_spec(name, path, target=None):
        if not _scipy_signal._importing.locked():
            print(current, "imports", name)

sys.meta_path.insert(0, Watcher)
for current in calls:
    assert is_right(current), current
"""
    assert run(code) == ""


def test_from_several_threads_at_once(run):
    code = """
from concurrent.futures import ThreadPoolExecutor

def race(_):
    for name in calls:
        barrier.wait(60)
        if not is_right(name):
            print(name)

sys.setswitchinterval(1e-5)
barrier = threading.Barrier(4)
with ThreadPoolExecutor(4) as pool:
    list(pool.map(race, range(4)))
"""
    assert run(code) == ""


@pytest.mark.parametrize(
    ("names", "forks"), [("[*calls][:-2]", 3), ("['large inverse', 'large product']", 8)]
)
def test_forks_while_another_thread_makes_them(run, names, forks):
    code = f"""
names, results, done = {names}, set(), threading.Event()
def keep_calling():
    while not (results and done.is_set()):
        results.update(map(is_right, names))

thread = threading.Thread(target=keep_calling, daemon=True)
thread.start()
for _ in range({forks}):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(0 if all(map(is_right, names)) else 1)
    assert os.wait()[1] == 0
done.set()
thread.join()
assert results == {{True}}
"""
    run(code, OPENBLAS_NUM_THREADS="2")
