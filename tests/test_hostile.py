"""Every operator under hostile arguments, many threads, a memory cap and a long life."""

import copy
import os
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas import opm
from tests.calls import NAMES, valid_calls
from tests.support import COMPLEX, REAL, bits, generators, layouts, random, run_python

CALLS = valid_calls(3)
TYPES = [*COMPLEX, *REAL, *map(np.dtype, "?bBhqdDG")]
ODDITIES = [
    *(None, ..., "", "x", "nan", b"N", [], [[1], [2, 3]], [None], {}, object(), max, np.dtype("O")),
    *(True, 0, -1, 3, 2**31, 2**63, -(2**63), 10**400, 0.5, np.nan, -np.inf, 1e300, 1j, np.int8(1)),
    *(
        np.ma.ones(5),
        np.zeros(5, "i4,i4"),
        np.zeros(5, "m8[s]"),
        np.array(["1"]),
        np.zeros(5, "V4"),
    ),
    *TYPES,
]
# A sanitizer reserves terabytes of addresses, and holds on to freed memory.
needs_plain_malloc = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="under a sanitizer")


@st.composite
def replacements(draw, valid):
    """Something else entirely, or an array whose shape, type, layout or values are a little off."""
    if not isinstance(valid, np.ndarray) or draw(st.integers(0, 4)) == 0:
        return copy.copy(draw(st.sampled_from(ODDITIES)))
    shape = [draw(st.sampled_from([n, n, n, n, n, 0, 1, n + 1])) for n in valid.shape]
    shape = draw(st.sampled_from([shape, shape, shape, shape[1:], [2, *shape], []]))
    rng, dtype = draw(generators), draw(st.sampled_from([valid.dtype] * 8 + TYPES))
    array = random(rng, shape, dtype)
    if draw(st.booleans()) and dtype.char not in "?G":
        array = np.frombuffer(rng.bytes(array.nbytes), dtype).reshape(shape)
    with np.errstate(all="ignore"):
        array = draw(layouts)(array)
    return np.broadcast_to(array, array.shape) if draw(st.integers(0, 4)) == 0 else array


def arrays_in(keywords):
    return {
        key: bits(x)
        for key, x in keywords.items()
        if type(x) is np.ndarray and x.dtype in TYPES[:-1]
    }


@pytest.mark.once
@pytest.mark.parametrize("name", NAMES)
@given(data=st.data())
def test_hostile_arguments_give_a_result_or_an_error_that_wrote_nothing(name, data):
    function, valid = CALLS[name]
    keywords = {key: copy.copy(x) if isinstance(x, np.ndarray) else x for key, x in valid.items()}
    changed = data.draw(st.lists(st.sampled_from(sorted(valid)), min_size=1, max_size=2))
    for key in changed:
        keywords[key] = data.draw(replacements(valid[key]), label=key)
    before = arrays_in(keywords)
    try:
        function(**keywords)
    except np.linalg.LinAlgError:
        assert "errors" in keywords
    except (TypeError, ValueError) as error:
        assert " must " in str(error) or " not supported" in str(error)
        assert arrays_in(keywords) == before
    written = {{"hcscal": "x", "hcaxpy": "y"}.get(name, "out")}
    written |= {key[-1] for key in changed if key.startswith("overwrite")}
    after = arrays_in(keywords)
    assert all(after[key] == before[key] for key in before.keys() - written)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("mul", {"y": 10**400}, "y must fit double precision"),
        ("gemm_batched", {"alpha": 10**400}, "alpha must fit double precision"),
        ("mul", {"conj": "no"}, "conj must be True or False, got 'no'"),
        ("cgemv_batched", {"overwrite_y": np.ones(2)}, "overwrite_y must be True or False"),
    ],
)
def test_errors_name_the_hostile_argument(name, change, message):
    function, valid = CALLS[name]
    with pytest.raises((TypeError, ValueError), match=message):
        function(**valid | change)


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("projections", "act"),
        ("outer_product_mean", "act"),
        ("calc_left_and_right_mul", "input_act"),
        ("contract", "left"),
        ("contract", "right"),
        ("contract", "norm"),
    ],
)
def test_a_signalling_nan_spreads_without_a_warning(name, key):
    function, keywords = valid_calls(3)[name]
    keywords[key].view(np.uint32)[...] = 0x7F800001
    result = function(**keywords)
    assert np.isnan(result[0] if isinstance(result, tuple) else result).any()


def outcome(name, seed, **options):
    function, keywords = valid_calls(700, seed)[name]
    if "errors" in keywords:
        keywords["errors"] = "nan"
    result = function(**keywords | {key: x for key, x in options.items() if key in keywords})
    return [bits(np.asarray(part)) for part in (result if isinstance(result, tuple) else [result])]


@pytest.mark.once
def test_eight_threads_get_the_serial_answers():
    jobs = [(name, seed) for seed in range(2) for name in NAMES]
    serial = [outcome(*job, workers=1) for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: outcome(*job, workers=3), jobs)) == serial


def vast(*shape, dtype=np.complex64):
    return np.broadcast_to(np.ones((), dtype), shape)


WEIGHTS = opm.Weights(np.ones((64, 1)), np.ones((64, 1)), np.ones((1, 64, 64)))


@pytest.mark.once
@pytest.mark.parametrize("n", [2**45, 2**56, 2**58 + 1])
@pytest.mark.parametrize(
    "call",
    [
        lambda n: sipblas.mul(vast(n, 1), vast(n)),
        lambda n: sipblas.cast(vast(n, dtype=bool), complex),
        lambda n: sipblas.from_iq(vast(n, 2, dtype="i1"), complex),
        lambda n: sipblas.gemm_batched(vast(n, 1), vast(1, n)),
        lambda n: sipblas.gemm_batched(vast(1, n), vast(n, 1), dtype=complex),
        lambda n: sipblas.gemv_batched(vast(n, 1, 1, 1), vast(n, 1)),
        lambda n: sipblas.inv_batched(vast(n, 1, 1)),
        lambda n: sipblas.solve_batched(vast(n, 1, 1), vast(1, n)),
        lambda n: sipblas.ridge_batched(vast(n, 1)),
        lambda n: sipblas.ridge_batched(vast(n, 1), vast(n, 1), dtype=complex),
        lambda n: sipblas.blas.hcscal(2, vast(n)),
        lambda n: opm.projections(vast(n, 1, 1, dtype="f2"), vast(n, 1, dtype=bool), WEIGHTS),
        lambda n: opm.outer_product_mean(vast(1, n, 1, dtype="f2"), None, WEIGHTS),
        lambda n: opm.outer_product_mean(vast(n, 1, 1, dtype="f2"), None, WEIGHTS),
    ],
)
def test_sizes_that_no_machine_holds(call, n):
    with pytest.raises(MemoryError):
        call(n)


@pytest.mark.once
@needs_plain_malloc
def test_under_a_memory_cap_each_call_succeeds_or_raises_memory_error():
    """The cap rises from no room at all, so each allocation and each thread is at some time the
    first that does not fit."""
    done = run_python(
        """
        import resource
        from tests.calls import valid_calls

        def cap(room):
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + room, -1))

        for name, (function, keywords) in valid_calls(4000).items():
            keywords = {k: 8 if k == "workers" else v for k, v in keywords.items() if k != "out"}
            if "errors" in keywords:
                keywords["a"][:, range(5), range(5)] = 30
            for room in range(0, 2**26, 2**15):
                cap(room)
                try:
                    function(**keywords)
                    break
                except MemoryError:
                    pass
                finally:
                    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
            print(name, room)
        """,
        MALLOC_MMAP_THRESHOLD_="4096",
        MALLOC_TOP_PAD_="0",
    )
    rooms = {name: int(room) for name, room in map(str.split, done.stdout.splitlines())}
    assert list(rooms) == NAMES
    assert max(rooms.values()) < 2**25
    assert min(rooms[name] for name in NAMES if "batched" in name or "mean" in name) > 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads the status flags of x86")
@needs_plain_malloc
def test_no_arithmetic_is_done_on_stale_scratch():
    """Results would not show it, but subnormal bytes there make Intel's cores three times slower.

    glibc fills new memory with 0x7f, a float that overflows.
    """
    done = run_python(
        """
        import ctypes
        from tests.calls import valid_calls

        libm, overflow = ctypes.CDLL("libm.so.6"), 8
        for batch in (1, 3, 20):
            for name, (function, keywords) in valid_calls(batch).items():
                if "errors" in keywords:  # narrowing spare lanes sets the flag, but is not slow
                    keywords |= {"out": None, "dtype": "complex64"}
                libm.feclearexcept(overflow)
                function(**keywords)
                if libm.fetestexcept(overflow):
                    print(name)
        """,
        MALLOC_PERTURB_="128",
        OMP_NUM_THREADS="1",
    )
    assert done.stdout == ""


@pytest.mark.once
@needs_plain_malloc
def test_memory_stays_flat_over_100000_calls():
    done = run_python("""
        import contextlib, gc, resource, sys
        from tests.calls import valid_calls

        calls = list(valid_calls(2).values())
        def held_after(rounds):
            for _ in range(rounds):
                for function, keywords in calls:
                    function(**keywords)
                    with contextlib.suppress(TypeError, ValueError):
                        function(**keywords | {"workers": 0})
            gc.collect()
            pages = int(open("/proc/self/statm").read().split()[1])
            return sys.getallocatedblocks(), pages * resource.getpagesize()

        print(*held_after(500), *held_after(100_000 // len(calls) + 1))
    """)
    objects, size, later_objects, later_size = map(int, done.stdout.split())
    # One operator that leaked an object or a cache line in each call would exceed these.
    assert later_objects - objects < 1000
    assert later_size - size < 2**18
