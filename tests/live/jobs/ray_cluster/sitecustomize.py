"""Every Python of the tests' cluster imports this. It swaps the worker for a stand-in, and hides packages."""

import os
import sys
from pathlib import Path

if hidden := os.environ.get("HIDDEN_PACKAGE"):
    sys.modules[hidden] = None
if sys.orig_argv[-1] == "inferdeck.live.jobs.worker" and not Path("use torch").exists():
    os.execv(sys.executable, [sys.executable, str(Path(__file__).with_name("gated_worker.py"))])
