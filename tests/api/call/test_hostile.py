"""Every operator under hostile arguments and many threads."""

import copy
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas import opm
from tests.support import COMPLEX, REAL, bits, generators, layouts, random
from tests.support.calls import NAMES, valid_calls

CALLS = valid_calls(3)
TYPES = [*COMPLEX, *REAL, *map(np.dtype, "?bBhqdDG")]
PAIRS = [*COMPLEX, np.dtype(complex)]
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


@pytest.mark.filterwarnings("ignore:the mean of no elements", "ignore:underflow encountered")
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
        with np.errstate(over="ignore"):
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


def signalling_nans(shape, dtype):
    """Infinity's bits, plus one."""
    array = np.full(shape, complex(np.inf, np.inf) if dtype in PAIRS else np.inf).astype(dtype)
    array.view(f"u{dtype.itemsize // (1 + (dtype in PAIRS))}")[...] += 1
    return array


@pytest.mark.parametrize("name", NAMES)
def test_no_signalling_nan_raises_a_warning(name):
    function, keywords = valid_calls(3)[name]
    for key, valid in keywords.items():
        if key == "out" or not isinstance(valid, np.ndarray):
            continue
        for dtype in (*PAIRS, *REAL, np.dtype(float)):
            with warnings.catch_warnings(record=True) as caught, suppress(TypeError, ValueError):
                warnings.simplefilter("always")
                function(**keywords | {key: signalling_nans(valid.shape, dtype)})
            assert not [str(warning) for warning in caught], (key, dtype)


def outcome(name, seed, **options):
    function, keywords = valid_calls(700, seed)[name]
    if "errors" in keywords:
        keywords["errors"] = "nan"
    result = function(**keywords | {key: x for key, x in options.items() if key in keywords})
    return [bits(np.asarray(part)) for part in (result if isinstance(result, tuple) else [result])]


def test_eight_threads_get_the_serial_answers():
    jobs = [(name, seed) for seed in range(2) for name in NAMES]
    serial = [outcome(*job, workers=1) for job in jobs]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: outcome(*job, workers=3), jobs)) == serial


def vast(*shape, dtype=np.complex64):
    return np.broadcast_to(np.ones((), dtype), shape)


WEIGHTS = opm.Weights(np.ones((64, 1)), np.ones((64, 1)), np.ones((1, 64, 64)))


@pytest.mark.parametrize("n", [2**45, 2**56, 2**58 + 1])
@pytest.mark.parametrize(
    "call",
    [
        lambda n: sipblas.mul(vast(n, 1), vast(n)),
        lambda n: sipblas.cast(vast(n, dtype=bool), complex),
        lambda n: sipblas.from_iq(vast(n, 2, dtype="i1"), complex),
        lambda n: sipblas.gemm_batched(vast(n, 1), vast(1, n)),
        lambda n: sipblas.gemv_batched(vast(n, 1, 1, 1), vast(n, 1)),
        lambda n: sipblas.inv_batched(vast(n, 1, 1)),
        lambda n: sipblas.solve_batched(vast(n, 1, 1), vast(1, n)),
        lambda n: sipblas.ridge_batched(vast(n, 1)),
        lambda n: sipblas.ridge_batched(vast(n, 1, 1), vast(1, 1), dtype=complex),
        lambda n: sipblas.fft.fft(vast(n, 1), 2**32),
        lambda n: sipblas.fft.fft2(vast(n, 1, 2)),
        lambda n: sipblas.signal.convolve(vast(n), [1]),
        lambda n: sipblas.signal.interpolate(vast(n, 1), [0]),
        lambda n: sipblas.to_iq(vast(n, dtype=bool)),
        lambda n: sipblas.blas.hcscal(2, vast(n)),
        lambda n: opm.projections(vast(n, 1, 1, dtype="f2"), vast(n, 1, dtype=bool), WEIGHTS),
        lambda n: opm.outer_product_mean(vast(1, n, 1, dtype="f2"), None, WEIGHTS),
        lambda n: opm.outer_product_mean(vast(n, 1, 1, dtype="f2"), None, WEIGHTS),
    ],
)
def test_sizes_that_no_machine_holds(call, n):
    with pytest.raises(MemoryError):
        call(n)
