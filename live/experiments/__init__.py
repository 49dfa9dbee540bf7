"""The experiments, each a module of its name with the three functions of `Experiment`."""

import importlib
from collections.abc import Iterable
from typing import Any, Protocol, cast

from ...schemas.records import Trial


class Experiment(Protocol):
    """`spec`, `arm` and `workload` are of the classes in the experiment's module of `schemas/experiments/`."""

    def check(self, spec: Any, arm: Any) -> dict[str, str]:
        """Before any run: raise a SpecError if the arm cannot run, fetch what it needs, and give its conditions."""

    def load(self, spec: Any, arm: Any) -> Any:
        """Once in the arm's own process: whatever its workloads share, such as the model."""

    def measure(self, spec: Any, arm: Any, subject: Any, workload: Any) -> Iterable[Trial | str]:
        """Trials, and notes about them. The runner adds the conditions of the arm, workload and round."""


def import_experiment(name: str) -> Experiment:
    return cast(Experiment, importlib.import_module(f"{__name__}.{name.replace('-', '_')}"))
