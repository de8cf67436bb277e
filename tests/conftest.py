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
        "--third",
        type=int,
        choices=range(3),
        help="of the cases that are emulated or marked `once`, run only this third",
    )


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    third, left_out = config.getoption("third"), set()
    if third is None:
        return
    slow = [item for item in items if EMULATED or item.get_closest_marker("once")]
    for name, group in groupby(slow, lambda item: item.originalname):
        cases = list(group)
        # Every third case in order could have the same value of some parameter.
        rng = random.Random(name)
        rng.shuffle(cases)
        share = cases[(third + rng.randrange(3)) % 3 :: 3]
        # No other run covers an emulated tier, so there each test keeps a case.
        left_out |= set(cases) - set(share or (cases[:1] if EMULATED else []))
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")
