"""A live run's result joins the store as one more file."""

from pathlib import Path

from ..schemas.errors import RefusedError
from . import pipeline


def source_name(job: str) -> str:
    return f"{job}.json"


def incoming(result: Path, job: str, study: str | None = None) -> pipeline.Incoming:
    return pipeline.Incoming((study or job).strip(), source_name(job), lambda: pipeline.load(result))


def store(result: Path, job: str, study: str | None = None) -> str:
    """Give the study that it is now in: by default, one of the job's name."""
    [outcome] = pipeline.ingest([incoming(result, job, study)], {})
    if outcome.status == "refused":
        raise RefusedError(f"The result was not stored. {outcome.detail}")
    return outcome.study
