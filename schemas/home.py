"""Where a user's data lives."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    chosen = os.environ.get("INFERDECK_HOME")
    return Path(chosen or platformdirs.user_data_dir("inferdeck", appauthor=False)).expanduser()
