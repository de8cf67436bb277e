from tests.support.factor import in_lanes_only  # noqa: F401
