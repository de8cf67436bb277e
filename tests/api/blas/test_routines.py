import pickle

import numpy as np
import pytest
import scipy.linalg.blas as twin

from sipblas import bcomplex32, blas, complex32
from tests.support import MOST_AXES, random
from tests.support.blas import compare


def test_other_ranks_and_types_are_taken_as_scipy_takes_them(rng):
    x, square = random(rng, 3, complex32), random(rng, (4, 4), complex32)
    compare("hcgemm", 1, x, x, trans_b=2)
    compare("hcnrm2", square, twin_name="scnrm2")
    compare("hcaxpy", square.T, square.copy())
    compare("hcdotc", [1, 2j], np.array([3, 4], np.int8))
    compare("hcscal", 2, np.array([1.0, 2.0]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: blas.hcdotu(x, x[:2]), ValueError, "y must have 4 elements for n=4.* got 2"),
        (lambda x: blas.hcscal(2, x, incx=0), ValueError, "incx must not be 0"),
        (lambda x: blas.hcaxpy(x, x, offy=-1), ValueError, "offy must not be negative"),
        (lambda x: blas.hcnrm2(x, n=-1), ValueError, "n must not be negative"),
        (lambda x: blas.hcscal(2, x, offx=0.0), TypeError, "offx must be an integer"),
        (lambda x: blas.hcnrm2(x, n=1.5), TypeError, "n must be an integer"),
        (lambda x: blas.hcgemm(1, x[None, None], x), ValueError, "use a batched routine"),
        (lambda x: blas.hcgemm(1, x, x, trans_b=3), ValueError, "trans_b must be"),
    ],
)
def test_refused_arguments(call, error, message):
    x = np.ones(4, complex32)
    with pytest.raises(error, match=message):
        call(x)
    assert (x == 1).all()


@pytest.mark.parametrize(
    ("name", "dtypes", "expected"),
    [
        ("gemm", [complex32], blas.hcgemm),
        ("nrm2", [complex32, np.float16], blas.hcnrm2),
        ("dot", [complex32], blas.hcdotc),
        ("gemm", [complex32, np.complex64], twin.cgemm),
        ("gemm", [complex32, float], twin.zgemm),
        ("gemm", [bcomplex32], twin.cgemm),
        ("trsm", [complex32], twin.ctrsm),
        ("gemm", [np.float16], twin.sgemm),
        ("gemm", [], twin.dgemm),
        ("gemm_batched", [complex32], blas.hcgemm_batched),
        ("gemv_batched", [bcomplex32], blas.cgemv_batched),
        ("gemv_batched", [np.float32], blas.cgemv_batched),
        ("gemm_batched", [complex], blas.zgemm_batched),
    ],
)
def test_get_blas_funcs(name, dtypes, expected):
    arrays = [np.ones(1, dtype) for dtype in dtypes]
    assert blas.get_blas_funcs(name, arrays) is expected
    assert blas.get_blas_funcs([name, name], arrays) == [expected] * 2
    if len(dtypes) == 1:
        assert blas.get_blas_funcs(name, dtype=dtypes[0]) is expected


def test_routines_have_scipys_attributes_and_pickle():
    assert (blas.hcgemm.prefix, blas.cgemv_batched.dtype) == ("hc", np.complex64)
    assert pickle.loads(pickle.dumps(blas.hcgemm_batched)) is blas.hcgemm_batched
    with pytest.raises(ValueError, match="could not be found"):
        blas.get_blas_funcs("gemmm", dtype=complex32)


def test_tensors(torch):
    x = torch.ones(2, 2, dtype=torch.complex64).to(torch.complex32)
    assert blas.hcscal(2j, x) is x
    assert blas.hcgemm(1, x, x).to(torch.complex64).tolist() == [[-8, -8]] * 2
    assert blas.hcgemm(1, x[0], x[0], trans_a=1).to(torch.complex64).tolist() == [[-8]]
    assert blas.hcgemv(1, x, x[0]).to(torch.complex64).tolist() == [-8, -8]
    assert blas.hcdotc(x, x) == 16


def test_an_addend_with_as_many_axes_as_numpy_allows():
    a = np.ones((1,) * (MOST_AXES - 2) + (2, 2), np.complex64)
    assert blas.cgemm_batched(1, a, a, 1, np.ones(2)).ravel().tolist() == [3] * 4
