"""What was public in a release stays so. `python -m tests.promises.api` records additions."""

from importlib import import_module

import pytest
from tests.promises import api


@pytest.fixture(scope="module")
def lines():
    """The recorded API, and the present one."""
    recorded = api.SNAPSHOT.read_text(encoding="utf-8")
    return set(recorded.splitlines()), set(api.snapshot().splitlines())


def test_nothing_public_was_removed_or_changed(lines):
    recorded, present = lines
    assert recorded - present == set(), "Record this only if it breaks no program."


def test_nothing_became_public_unrecorded(lines):
    recorded, present = lines
    assert present - recorded == set()


def test_the_reference_is_current():
    assert api.REFERENCE.read_text(encoding="utf-8") == api.reference()


@pytest.mark.parametrize("module", api.MODULES)
def test_the_installed_build_has_what_the_source_promises(module):
    installed = import_module(module)
    assert sorted(installed.__all__) == sorted(name for name, _ in api.exported(module))
    for name, member in api.exported(module):
        found = getattr(installed, name)
        methods = api.members(member).items() if member.is_class else ()
        assert [n for n, each in methods if each.is_function and not hasattr(found, n)] == []
