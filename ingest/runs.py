"""A live run's result joins the store as one more file."""

from pathlib import Path

from ..schemas.errors import RefusedError
from . import pipeline


def store(result: Path, job: str, study: str | None = None) -> str:
    """Store the result under its job's name, and give the study that it is in."""
    file = pipeline.Incoming((study or job).strip(), f"{job}.json", lambda: pipeline.load(result))
    [outcome] = pipeline.ingest([file], {})
    if outcome.status == "refused":
        raise RefusedError(f"The result was not stored. {outcome.detail}")
    return outcome.study
