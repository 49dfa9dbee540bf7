"""Where a user's data lives."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The data folder: $INFERDECK_HOME, or else the platform's usual one."""
    folder = os.environ.get("INFERDECK_HOME")
    return Path(folder or platformdirs.user_data_dir("inferdeck", appauthor=False)).expanduser()
