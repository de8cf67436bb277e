import numpy as np
import pytest

import sipblas


@pytest.fixture(autouse=True)
def imports_that_every_page_assumes(doctest_namespace: dict[str, object]) -> None:
    doctest_namespace.update(np=np, sipblas=sipblas)
