import pytest

from quiesce_plugins.cfc import label


@pytest.fixture
def secret(rt):
    """A cell that holds 1, and is labelled "pii"."""
    cell = rt.cell("secret")
    cell.set(1)
    label(cell, "pii")
    return cell


@pytest.fixture
def users(rt):
    """Two rows, in which every "email" is labelled "pii"."""
    cell = rt.cell("users")
    cell.set(
        {
            "ann": {"email": "ann@example.org", "plan": "free"},
            "bob": {"email": "bob@example.org", "plan": "pro"},
        }
    )
    label(cell, "pii", at=("*", "email"))
    return cell
