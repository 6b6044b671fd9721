"""The directory of the cache and the class database."""

import os
from pathlib import Path

from platformdirs import user_data_path


def get_home_directory() -> Path:
    """Return `HONEST_TUNING_HOME`, or else the user's data directory."""
    configured = os.environ.get("HONEST_TUNING_HOME")
    return Path(configured).expanduser() if configured else user_data_path("honest-tuning", False)
