"""PyTorch's operators under `sipblas.torch.backend`, against its own kernels."""

import threading

import pytest
import torch
from torch import linalg

from sipblas._aten import _tuning
from sipblas.torch import backend

BATCH = 45, 48


@pytest.fixture(autouse=True)
def short_transforms(monkeypatch):
    monkeypatch.setattr(_tuning, "LEAST_TRANSFORMED", 0)
    monkeypatch.setattr(_tuning, "SHORTEST_TRANSFORM", 1)


def random(*shape, dtype=torch.complex64):
    return torch.randn(*BATCH, *shape, dtype=dtype)


def positive(a):
    return a @ a.mH + 4 * torch.eye(a.shape[-1], dtype=a.real.dtype)


def lower(a):
    return a * 0.25 + 2 * torch.eye(a.shape[-1], dtype=a.real.dtype)


def triangular(transform=lambda a: a, **options):
    return lambda a, b: linalg.solve_triangular(transform(lower(a)), b, **options)


def rebuilt(u, s, vh):
    return (u * s[..., None, :]) @ vh


SQUARE, TALL, WIDE = (4, 4), (7, 4), (4, 7)
# The operator that must run here, an expression, and the shapes of its operands.
CASES = {
    "product": ("bmm", torch.matmul, TALL, WIDE),
    "adjoint": ("bmm", lambda a, b: a.mH @ b.conj(), TALL, TALL),
    "one matrix": (None, lambda a, b: a @ b[0, 0], TALL, WIDE),
    "one vector": (None, lambda a, b: a @ b[0, 0], TALL, (4,)),
    "einsum": ("bmm", lambda a, b: torch.einsum("xyij,xykj->xyki", a, b), TALL, TALL),
    "baddbmm": (
        "baddbmm",
        lambda a, c: torch.baddbmm(c[0, 0], a.flatten(0, 1), a.flatten(0, 1), beta=1j, alpha=0.5),
        SQUARE,
        (4,),
    ),
    "inv": ("linalg_inv_ex", lambda a: linalg.inv_ex(lower(a).conj()), SQUARE),
    "solve": ("linalg_solve_ex", lambda a, b: linalg.solve(lower(a), b), SQUARE, WIDE),
    "vectors": ("linalg_solve_ex", lambda a, b: linalg.solve_ex(lower(a), b), SQUARE, (4,)),
    "cholesky": ("linalg_cholesky_ex", lambda a: linalg.cholesky_ex(positive(a)), SQUARE),
    "upper": ("linalg_cholesky_ex", lambda a: linalg.cholesky(positive(a), upper=True), SQUARE),
    **{
        f"triangle {name}": ("linalg_solve_triangular", function, SQUARE, shape)
        for name, function, shape in [
            ("lower", triangular(upper=False), WIDE),
            ("adjoint", triangular(lambda a: a.mH, upper=True), WIDE),
            ("conjugate", triangular(torch.conj, upper=False), WIDE),
            ("shared", triangular(lambda a: a[:, :1], upper=True), WIDE),
            ("right", triangular(upper=False, left=False), TALL),
            ("right adjoint", triangular(lambda a: a.mH, upper=False, left=False), TALL),
        ]
    },
    **{
        f"cholesky_solve {upper}": (
            "cholesky_solve_helper",
            lambda a, b, upper=upper: torch.cholesky_solve(b, triangle(a, upper), upper),
            SQUARE,
            WIDE,
        )
        for upper in (False, True)
    },
    "eigenvalues": ("linalg_eigh", lambda a: linalg.eigvalsh(positive(a), "U"), SQUARE),
    "singular values": ("linalg_svd", linalg.svdvals, TALL),
    "fft": ("fft_c2c", lambda x: torch.fft.fft(x, norm="ortho"), (64,)),
    "ifft": ("fft_c2c", lambda x: torch.fft.ifft(x.conj(), dim=1), (1, 64)),
    "fft2": ("fft_c2c", lambda x: torch.fft.fft2(x.mT, dim=(2, 0), norm="forward"), (9, 8)),
}
# The phases of these differ, so only what does not depend on them is compared.
FACTORS = {
    "eigh": ("linalg_eigh", lambda a: linalg.eigh(positive(a)), SQUARE),
    "qr": ("linalg_qr", linalg.qr, TALL),
    "qr wide": ("linalg_qr", lambda a: linalg.qr(a, "complete"), WIDE),
    "svd": ("linalg_svd", lambda a: linalg.svd(a, full_matrices=False), TALL),
    "svd wide": ("linalg_svd", lambda a: linalg.svd(a, full_matrices=False), WIDE),
}
REBUILT = {
    "linalg_eigh": lambda w, v: rebuilt(v, w, v.mH),
    "linalg_qr": torch.matmul,
    "linalg_svd": rebuilt,
}
every_case = pytest.mark.parametrize("name", CASES | FACTORS)


def triangle(a, upper):
    return lower(a).triu() if upper else lower(a).tril()


def case(name):
    torch.manual_seed(0)
    operator, function, *shapes = (CASES | FACTORS)[name]

    def results(*operands):
        found = function(*operands)
        return found if isinstance(found, tuple) else (found,)

    def invariant(found):
        return REBUILT[operator](*found) if name in FACTORS else found[0]

    return operator, results, invariant, [random(*shape) for shape in shapes]


def distance(found, exact):
    return float((found.to(exact.dtype) - exact).norm() / exact.norm())


@every_case
def test_values_types_and_layouts(name, ran):
    operator, function, invariant, operands = case(name)
    theirs, exact = function(*operands), function(*(x.to(torch.complex128) for x in operands))
    with backend():
        ours = function(*operands)
    assert operator in ran if operator else not ran
    for found, own in zip(ours, theirs, strict=True):
        steps = [
            [s for s, n in zip(x.stride(), x.shape, strict=True) if n > 1] for x in (found, own)
        ]
        assert (found.shape, found.dtype, steps[0]) == (own.shape, own.dtype, steps[1])
        assert found.dtype != torch.int32 or torch.equal(found, own)
    error, own_error = (distance(invariant(each), invariant(exact)) for each in (ours, theirs))
    assert error < 4 * own_error


@every_case
def test_gradients_agree_with_finite_differences_in_double(name, ran):
    _, function, invariant, operands = case(name)
    weights = torch.randn_like(invariant(function(*operands)))

    def loss(*values):
        return (invariant(function(*values)) * weights).real.double().sum()

    with backend():
        leaves = [x.clone().requires_grad_() for x in operands]
        gradients = torch.autograd.grad(loss(*leaves), leaves)
    assert ran or CASES[name][0] in (None, "linalg_solve_ex")
    doubles = [x.to(torch.complex128).requires_grad_() for x in operands]
    for found, exact in zip(gradients, torch.autograd.grad(loss(*doubles), doubles), strict=True):
        assert distance(found, exact) < 1e-4
    steps = [1e-7 * each / each.abs().mean() for each in map(torch.Tensor.cdouble, gradients)]
    with torch.no_grad():
        ahead, behind = (
            loss(*(x + sign * step for x, step in zip(doubles, steps, strict=True)))
            for sign in (1, -1)
        )
    slope = sum((g.conj() * step).real.sum() for g, step in zip(gradients, steps, strict=True))
    assert float(ahead - behind) == pytest.approx(2 * float(slope), rel=1e-3)


@every_case
@pytest.mark.parametrize("count", [2, None])
def test_complex32_gains_the_operator(name, count):
    _, function, invariant, operands = case(name)
    halves = [x[:count, :count].to(torch.complex32) for x in operands]
    exact = invariant(function(*(x.to(torch.complex128) for x in halves)))
    with backend():
        found = function(*halves)
    assert {each.dtype for each in found} <= {torch.complex32, torch.float16, torch.int32}
    wide = [each.to(torch.complex64 if each.is_complex() else torch.float32) for each in found]
    assert distance(invariant(wide), exact) < 3e-3


@pytest.mark.filterwarnings("ignore:.*torch.jit.script:DeprecationWarning")
def test_the_gradient_of_a_solve_is_right_under_every_transform(ran):
    a, b = lower(random(4, 4)), random(4, 2)

    def loss(a):
        return linalg.solve(a, b).real.sum()

    def derivatives():
        compiled, leaf = torch.compile(loss, backend="aot_eager"), a.clone().requires_grad_()
        yield torch.autograd.grad(compiled(leaf), leaf)[0]
        yield torch.func.grad(loss)(a)
        yield torch.func.jvp(loss, (a,), (a,))[1]
        yield torch.func.vmap(linalg.solve)(a, b)

    expected = list(derivatives())
    with backend():
        torch.testing.assert_close(list(derivatives()), expected, rtol=1e-4, atol=1e-4)


def test_info_and_errors_are_pytorchs():
    a = positive(random(4, 4))
    a[3, 5, 2:] = a[3, 5, :, 2:] = 0

    def outcomes():
        yield linalg.cholesky_ex(a).info.tolist()
        yield linalg.inv_ex(a).info.tolist()
        yield linalg.solve_ex(a, a).info.tolist()
        yield linalg.solve_triangular(a, a, upper=True).isfinite().tolist()
        for call in [
            lambda: linalg.inv(a),
            lambda: linalg.cholesky(a),
            lambda: linalg.solve(a, a),
            lambda: linalg.inv(a[..., :3]),
            lambda: linalg.qr(a, "raw"),
            lambda: linalg.eigh(a, "X"),
            lambda: linalg.svd(a / 0),
            lambda: linalg.solve_triangular(a, a[:7], upper=True),
            lambda: linalg.solve_triangular(a, a[..., :3, :], upper=True),
            lambda: torch.bmm(a.flatten(0, 1), a.flatten(0, 1)[:1]),
            lambda: torch.bmm(a.flatten(0, 1), a.flatten(0, 1)[:, :3]),
            lambda: torch.bmm(a.flatten(0, 1), a.flatten(0, 1).real),
            lambda: torch.baddbmm(a, a.flatten(0, 1), a.flatten(0, 1)),
        ]:
            with pytest.raises(RuntimeError) as error:
                call()
            yield error.type, str(error.value)

    expected = list(outcomes())
    with backend():
        assert list(outcomes()) == expected


def test_tensors_stay_resizable_and_real_ones_are_left_alone(ran):
    a = random(4, 4).flatten(0, 1).clone()
    with backend():
        real, product = a.real @ a.real, torch.bmm(a, a)
    assert ran == ["bmm"]
    assert torch.equal(real, a.real @ a.real)
    assert a.resize_(10**5).shape == product.resize_(10**5).shape


def test_it_nests_serves_every_thread_and_ends_with_the_last_context(ran):
    a = random(4, 4)
    with pytest.raises(KeyError), backend():
        with backend():
            pass
        thread = threading.Thread(target=torch.matmul, args=(a, a))
        thread.start(), thread.join()
        raise KeyError
    a @ a
    assert ran == ["bmm"]
