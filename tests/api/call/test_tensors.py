import numpy as np
import pytest

import sipblas
from tests.support import bits, random, relative_error, run_python, wide
from tests.support.calls import every_product


def test_pytorch_is_not_imported():
    code = "import sys, sipblas; sipblas.mul([1], [2]); print('torch' in sys.modules)"
    assert run_python(code).stdout == "False\n"


@every_product
@pytest.mark.parametrize("name", ["complex32", "complex64", "complex128"])
def test_a_tensor_gives_a_tensor_with_the_same_values(torch, rng, operator, name):
    x = random(rng, (20, 3, 3), sipblas.complex32)
    tensor = torch.from_numpy(wide(x)).to(getattr(torch, name)).mT
    result = operator(tensor, tensor)
    assert result.dtype == tensor.dtype
    expected = operator(x.astype(name).mT, x.astype(name).mT)
    assert bits(result.to(torch.complex128).numpy()) == bits(wide(expected))
    assert bits(operator(x.astype(name).mT, tensor)) == bits(expected)


def test_agrees_with_pytorch(torch, rng):
    a, b = (torch.from_numpy(random(rng, (50, 7, 7), np.complex64)) for _ in range(2))
    assert relative_error(sipblas.mul(a, b).numpy(), (a * b).numpy()) < 1e-7
    assert relative_error(sipblas.gemm_batched(a, b, trans_a=2).numpy(), (a.mH @ b).numpy()) < 3e-7


@pytest.mark.parametrize("name", ["complex32", "complex64"])
def test_lazy_conjugation_and_negation_are_honoured(torch, name):
    z = torch.tensor([1 + 2j]).to(getattr(torch, name))
    assert sipblas.mul(z.conj(), 1).tolist() == [1 - 2j]
    assert sipblas.mul(z.conj().imag, 1).tolist() == [-2]
    out = torch.zeros_like(z).conj()
    assert sipblas.mul(z, 2, out=out) is out
    assert out.resolve_conj().tolist() == [2 + 4j]


def test_out_is_written_in_place_and_autograd_notices(torch):
    z, weight = torch.tensor([1 + 2j]), torch.ones(1, requires_grad=True)
    loss = (z * weight).abs().sum()
    assert sipblas.mul(z, z, out=z).tolist() == [-3 + 4j]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_tensor_needs_a_result_type_that_pytorch_has(torch):
    x = torch.tensor([3.0], dtype=torch.bfloat16)
    with pytest.raises(TypeError, match=r"bcomplex32 .* dtype="):
        sipblas.mul(x, x, dtype=sipblas.bcomplex32)
    assert sipblas.mul(x, x).dtype == torch.complex64
    assert sipblas.mul(x, x, dtype=torch.complex32).tolist() == [9]


def test_refused_tensors(torch):
    with pytest.raises(ValueError, match="y must be on the CPU, got a tensor on meta"):
        sipblas.mul(1, torch.ones(2, device="meta"))
    with pytest.raises(TypeError, match="x must be a dense tensor"):
        sipblas.mul(torch.eye(2).to_sparse(), 1)
    learned = torch.ones(2, dtype=torch.complex32, requires_grad=True)
    with pytest.raises(ValueError, match="x requires a gradient"):
        sipblas.mul(learned, 2)
    with torch.no_grad():
        assert sipblas.mul(learned, 2).tolist() == [2, 2]
