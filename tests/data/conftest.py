import pytest

from o2o.system.console import warn_once


@pytest.fixture(autouse=True)
def fresh_warnings():
    """A test sees every warning, whatever an earlier test has been told."""
    warn_once.cache_clear()
