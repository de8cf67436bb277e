"""What every rank runs for test_distributed.py, without a framework."""

import copy
import gc
import itertools
import os
import resource
import time
from unittest import mock

import numpy as np
import pytest
from mpi4py.MPI import COMM_WORLD as WORLD

from sipblas import opm, trunk
from sipblas._blocks._ranks import RankError, Ranks
from sipblas._blocks.sharded import _session
from sipblas._blocks.sharded._server import Server
from sipblas._call._dtypes import BFLOAT16, FLOAT32
from sipblas._machine._threads import usable_cpus
from tests.support import random, relative_error
from tests.support.ranks import run_checks

C, HEADS, LAST = 12, 3, WORLD.size - 1
rng = np.random.default_rng(0)


def made(cls, names, shapes=None, **options):
    shapes = dict.fromkeys(names.split(), (C, C)) | (shapes or {})
    return cls(**{f"{k}_w": random(rng, s, FLOAT32) / 3 for k, s in shapes.items()}, **options)


def multiplication(direction="outgoing"):
    names = "left left_gate right right_gate out out_gate"
    return made(trunk.TriangleMultiplication, names, direction=direction)


def every_block():
    """Each has the names of its input, its mask, any pair, and its target."""
    attention, bias = "q k v gate out", {"bias": (HEADS, C)}
    variants = itertools.product(["starting", "ending"], ["alphafold2", "alphafold3", "openfold3"])
    return [
        (made(trunk.RowAttention, attention, bias), "m mm z m"),
        (made(trunk.Transition, "hidden gate out"), "m mm m"),
        (made(trunk.ColumnAttention, attention, heads=HEADS), "m mm m"),
        (made(trunk.GlobalAttention, attention, {"k": (4, C), "v": (4, C)}), "m mm m"),
        (made(trunk.PairWeightedAveraging, "v gate out", bias), "m zm z m"),
        (made(opm.Weights, "left right", {"outer": (C, C, C)}, norm_scale=np.ones(C)), "m mm z"),
        *[(multiplication(each), "z zm z") for each in ("outgoing", "incoming")],
        (made(trunk.Transition, "hidden out"), "z zm z"),
        *[
            (made(trunk.TriangleAttention, attention, bias, node=node, variant=variant), "z zm z")
            for node, variant in variants
        ],
        (made(trunk.PairBiasAttention, attention, bias, heads=HEADS), "s sm z s"),
        (made(trunk.PairBiasAttention, attention, heads=C), "s sm z s"),
        (made(trunk.Transition, "hidden out"), "s sm s"),
        (made(trunk.RowAttention, attention, bias), "zt zm z m2"),
    ]


def arrays(batch, s, n):
    """The masks have no symmetry, and the last residue is padding."""
    shapes = {"m": (s, n), "z": (n, n), "s": (n,)}
    found = {name: random(rng, (*batch, *shape, C), FLOAT32) for name, shape in shapes.items()}
    for name, shape in shapes.items():
        found[f"{name}m"] = rng.random((*batch, *shape)) < 0.8
        found[f"{name}m"][..., n - (n > 1) :] = False
    return found | {"m2": found["z"] * 2}


def run(steps, given, storage=FLOAT32, sharded=True):
    found = copy.deepcopy(given)
    found["zt"] = found["z"].swapaxes(-3, -2)
    with _session.leader_for([(multiplication(), (2**20 * sharded, C))]) as leader:
        assert (leader is not None) == (sharded and _session._leader is not None)
        for block, names in steps:
            *operands, target = (found[name] for name in names.split())
            if leader:
                leader.add(block, lambda block=block: block, operands, target, storage)
            else:
                block._add(operands, target, storage, 1)
    return found


def assert_agrees(steps, given, storage=FLOAT32, tolerance=1e-5):
    found, right = run(steps, given, storage), run(steps, given, storage, False)
    for name in ("m", "z", "s", "m2"):
        assert relative_error(found[name], right[name].astype(float)) <= tolerance, name


def values():
    with trunk.distributed() as leads:
        assert leads == (WORLD.rank == 0)
        assert (_session._leader is not None) == (leads and LAST > 0)
        for shape in [((), 7, 70), ((2, 1), 2, 11), ((1,), 1, 3), ((), 3, 1)] * leads:
            given, steps = arrays(*shape), every_block()
            assert_agrees(steps, given)
            for step in every_block():
                assert_agrees([step], given, BFLOAT16, 2**-8)


def weights_go_once_and_are_dropped():
    load, held = Server.load, []

    def spy(server, *arguments):
        load(server, *arguments)
        held.append(len(server._blocks))

    with mock.patch.object(Server, "load", spy), trunk.distributed() as leads:
        for _ in range(3 * leads):
            steps = [(multiplication(), "z zm z"), (multiplication(), "z zm z")]
            for _ in range(2):
                assert_agrees(steps, arrays((), 1, 9))
            del steps
            gc.collect()
    assert held == [1, 2] * 3 * (not leads)


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(first)


class Mute(Exception):
    __str__ = None


def failures():
    """A rank fails in each of its rounds in turn, and the next stack is right all the same."""
    steps, given = every_block()[5:10], arrays((), 2, 5)
    for culprit, error, kind in [
        (LAST, MemoryError("no room"), MemoryError),
        (LAST, Unpicklable("no room", 2), RuntimeError),
        (0, KeyboardInterrupt("no room"), KeyboardInterrupt),
    ]:
        for method in ("starts", "gather", "all_to_all"):
            for turn in range(1, 6):
                own, calls = getattr(Ranks, method), itertools.count()

                def faulty(*arguments, own=own, calls=calls, turn=turn, error=error):
                    if next(calls) == turn - (own.__name__ != "starts"):
                        raise error
                    return own(*arguments)

                patch = mock.patch.object(Ranks, method, faulty if WORLD.rank == culprit else own)
                with patch, trunk.distributed() as leads:
                    if leads:
                        with pytest.raises(kind, match="no room") as caught:
                            run(steps * 2, given)
                        if culprit:
                            assert f"rank {culprit} failed" in str(caught.value.__cause__)
                            assert "in faulty" in str(caught.value.__cause__)
                        assert_agrees(steps, given)


def endings():
    with pytest.raises(Mute), trunk.distributed():
        raise Mute
    for error in (SystemExit(3), KeyboardInterrupt(), FileNotFoundError(2, "gone")):
        with pytest.raises(type(error)) as caught, trunk.distributed() as leads:
            assert leads
            with trunk.distributed() as leads_too:
                assert leads_too
            raise error
        assert caught.value.args == error.args
        assert isinstance(caught.value.__cause__, RankError) == (WORLD.rank > 0)
    with pytest.raises(TypeError, match="intracommunicator"), trunk.distributed("world"):
        pass


def cores():
    with trunk.distributed() as leads:
        if leads:
            assert _session._leader.workers == max(usable_cpus() // WORLD.size, 1)
    mask = os.sched_getaffinity(0)
    with mock.patch("socket.gethostname", lambda: str(WORLD.rank)):
        assert Ranks(WORLD).share_of_cores() == usable_cpus() <= len(mask)


def waiting_ranks_sleep():
    """Sleeping shows as switches that the process itself asked for."""
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    with trunk.distributed() as leads:
        time.sleep(leads)
    assert leads or resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - before > 20


def large_messages():
    ranks, n, marks = Ranks(WORLD), 2**12 + 2, np.arange(2**12 + 2)
    lines = np.zeros((n, 32, 2**12 + 4), np.float32)[..., 4:]
    starts = [0, *[n - 1] * LAST, n]
    assert lines[: starts[1]].nbytes > 2**31
    own = slice(*starts[WORLD.rank :][:2])
    lines[own, -1, -1] = marks[own]
    ranks.gather(lines, starts)
    np.testing.assert_array_equal(lines[:, -1, -1], marks)
    lines[:, 0, 0] = marks * (WORLD.rank == LAST)
    ranks.all_to_all([lines] * (WORLD.rank == LAST), [lines[:0], lines] * (WORLD.rank == 0))
    np.testing.assert_array_equal(lines[:, 0, 0], marks)


if __name__ == "__main__":
    run_checks(globals())
