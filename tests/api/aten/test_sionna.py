"""Sionna's equalisers, precoders and a whole link, under `sipblas.torch.backend`."""

import pytest
import torch

from sipblas.torch import backend

mimo = pytest.importorskip("sionna.phy.mimo")


def random(*shape):
    return torch.randn(4, 600, *shape, dtype=torch.complex64)


def in_both_precisions(function, operands, ran):
    """The error of the results and the gradients, with PyTorch's kernels and with ours."""

    def outcomes(operands, **options):
        leaves = [each.clone().requires_grad_() for each in operands]
        results = function(*leaves, **options)
        results = results if isinstance(results, tuple) else (results,)
        loss = sum(each.real.square().sum() for each in results)
        return [*(each.detach() for each in results), *torch.autograd.grad(loss, leaves)]

    exact = outcomes([each.cdouble() for each in operands], precision="double")
    theirs = outcomes(operands)
    with backend():
        ours = outcomes(operands)
    assert "bmm" in ran
    for found, own, right in zip(ours, theirs, exact, strict=True):
        assert (found - right).norm() < 4 * (own - right).norm()


@pytest.mark.parametrize("name", ["lmmse_equalizer", "zf_equalizer", "mf_equalizer"])
def test_equalisers(name, ran):
    torch.manual_seed(0)
    noise = random(8, 12)
    in_both_precisions(getattr(mimo, name), [random(8), random(8, 4), noise @ noise.mH], ran)


def test_precoder(ran):
    torch.manual_seed(0)

    def precode(x, h, **options):
        return mimo.rzf_precoder(x, h, alpha=0.1, **options)

    in_both_precisions(precode, [random(4), random(4, 8)], ran)
    assert "linalg_cholesky_ex" in ran


def test_a_link_decodes_the_same_bits(ran):
    from examples.sionna_link import equalizer, link

    stock, with_lmmse = link(16, slots=1), link(16, equalizer, slots=1)
    sent, theirs = stock()
    with backend():
        assert torch.equal(stock()[1], theirs)
    assert {"bmm", "linalg_cholesky_ex", "linalg_solve_triangular"} <= set(ran)
    assert torch.equal(with_lmmse()[1], theirs)
    assert torch.equal(sent, theirs)
