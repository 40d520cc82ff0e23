import pytest

pytest.register_assert_rewrite(
    "tests.simulation.audit", "tests.simulation.process", "tests.simulation.world"
)
