import pytest

# So that a failure in a shared helper shows its values too.
pytest.register_assert_rewrite("tests.support")
