"""Tests whose outcome does not depend on the tier. They run on the best one alone."""
