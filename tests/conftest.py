import random
from itertools import groupby

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.support import EMULATED

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40 if EMULATED else 300,
    suppress_health_check=list(HealthCheck),
)
# For a long search: pytest --hypothesis-profile=long --hypothesis-seed=N
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=2500
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--third", type=int, choices=range(3), help="run only this third of each test's cases"
    )


def pytest_configure(config):
    if config.getoption("third") is not None:
        examples = min(settings().max_examples, 100)
        settings.register_profile("third", settings(), max_examples=examples)
        settings.load_profile("third")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    third, left_out = config.getoption("third"), set()
    if third is None:
        return
    for name, group in groupby(items, lambda item: item.originalname):
        cases, rng = list(group), random.Random(name)
        # Every third case in order could have the same value of some parameter.
        rng.shuffle(cases)
        share = cases[(third + rng.randrange(3)) % 3 :: 3]
        # A test that depends on the tier keeps a case on every tier.
        if not share and cases[0].nodeid.startswith("tests/kernels/"):
            share = cases[:1]
        left_out |= set(cases) - set(share)
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")
