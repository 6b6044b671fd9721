import os

import pytest


def require_dependency(is_available, reason):
    """Skip the test unless `is_available`. In CI, where every test must run, fail it instead."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
