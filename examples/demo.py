"""A 5G uplink receiver and the pair stack of a Pairformer layer, each beside NumPy."""

import timeit
from collections.abc import Callable

import numpy as np
import uplink
from scipy.special import softmax

import sipblas
from sipblas import trunk

RESIDUES, CHANNELS, HEADS = 128, 128, 4

rng = np.random.default_rng(0)


def report(name: str, ours: Callable, in_numpy: Callable, limit: float) -> None:
    """`in_numpy` takes a precision: double for the check, and single for the race."""
    exact = in_numpy(np.float64)
    error = np.linalg.norm(ours().astype(exact.dtype) - exact) / np.linalg.norm(exact)
    if not error < limit:
        raise SystemExit(f"{name}: the error is {error:.1e}, above {limit}")
    fast = min(timeit.repeat(ours, number=1, repeat=20))
    slow = min(timeit.repeat(lambda: in_numpy(np.float32), number=1, repeat=3))
    print(
        f"{name}\n  error {error:.1e} against double precision; "
        f"sipblas {fast * 1e3:.1f} ms, NumPy {slow * 1e3:.1f} ms: {slow / fast:.1f} times faster"
    )


def radio() -> None:
    samples, noise, _ = uplink.transmit(rng, snr_db=24)
    report(
        f"5G uplink slot in complex32, from int16 samples to symbols: {uplink.ANTENNAS} antennas, "
        f"{uplink.LAYERS} layers, {uplink.INTERFERERS} interferers",
        lambda: uplink.receive(samples, noise),
        lambda real: uplink.receive_in_numpy(samples, noise, real),
        2e-3,
    )


def weights(rows: int = CHANNELS, cols: int = CHANNELS) -> np.ndarray:
    return rng.standard_normal((rows, cols), np.float32) / cols**0.5


def normalised(x: np.ndarray) -> np.ndarray:
    x = x - x.mean(-1, keepdims=True)
    return x / np.sqrt(np.vecdot(x, x)[..., None] / CHANNELS + 1e-5)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def linear(x: np.ndarray, w: np.ndarray) -> np.ndarray:
    return np.tensordot(x, w, (-1, -1))


def multiplication(x: np.ndarray, block: trunk.TriangleMultiplication) -> np.ndarray:
    order = (2, 0, 1) if block.direction == "outgoing" else (2, 1, 0)
    left, right = (
        (linear(x, w) * sigmoid(linear(x, gate))).transpose(order).copy()
        for w, gate in [(block.left_w, block.left_gate_w), (block.right_w, block.right_gate_w)]
    )
    products = normalised((left @ right.mT).transpose(1, 2, 0).copy())
    return linear(products, block.out_w) * sigmoid(linear(x, block.out_gate_w))


def attention(x: np.ndarray, block: trunk.TriangleAttention) -> np.ndarray:
    order = (0, 1, 2) if block.node == "starting" else (1, 0, 2)
    x, width = x.transpose(order), CHANNELS // HEADS
    q, k, v = (
        linear(x, w).reshape(RESIDUES, RESIDUES, HEADS, width).swapaxes(1, 2)
        for w in (block.q_w / width**0.5, block.k_w, block.v_w)
    )
    logits = q @ k.mT + linear(x, block.bias_w).transpose(2, 0, 1).copy()
    heads = (softmax(logits, -1) @ v).swapaxes(1, 2).reshape(x.shape)
    return linear(heads * sigmoid(linear(x, block.gate_w)), block.out_w).transpose(order)


def transition(x: np.ndarray, block: trunk.Transition) -> np.ndarray:
    gate = linear(x, block.gate_w)
    return linear(gate * sigmoid(gate) * linear(x, block.hidden_w), block.out_w)


def protein() -> None:
    start = rng.standard_normal((RESIDUES, RESIDUES, CHANNELS), np.float32)
    square, hidden = [weights() for _ in range(6)], 4 * CHANNELS
    # Each block, with its formula in NumPy.
    layer = [
        (trunk.TriangleMultiplication(*square, direction="outgoing"), multiplication),
        (trunk.TriangleMultiplication(*square, direction="incoming"), multiplication),
        (trunk.TriangleAttention(*square[:5], weights(HEADS), node="starting"), attention),
        (trunk.TriangleAttention(*square[:5], weights(HEADS), node="ending"), attention),
        (
            trunk.Transition(weights(hidden), weights(cols=hidden), gate_w=weights(hidden)),
            transition,
        ),
    ]

    def with_sipblas() -> np.ndarray:
        pair = start.copy()
        for block, _ in layer:
            pair += block(pair, None)
        return pair

    def with_numpy(real: type) -> np.ndarray:
        pair = start.astype(real)
        for block, formula in layer:
            pair += formula(normalised(pair), block)
        return pair

    report(
        f"Pair stack of a Pairformer layer in float32: {RESIDUES} residues, {CHANNELS} channels",
        with_sipblas,
        with_numpy,
        1e-5,
    )


if __name__ == "__main__":
    config = sipblas.show_config("dicts")
    print(f"sipblas {sipblas.__version__}, tier {config['tier']}, {config['threads']} threads")
    radio()
    protein()
