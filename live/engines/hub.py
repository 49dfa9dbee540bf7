"""Downloads a model's files from the Hugging Face hub, and gives local files a revision of their own."""

import hashlib
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...schemas.specs.base import SpecError

OTHER_RUNTIMES_FILES = ("*/*", "consolidated*")  # their copies of the weights


def download(
    reference: str, patterns: list[str], *, offline: bool, ignored: Sequence[str] = OTHER_RUNTIMES_FILES
) -> Path:
    """Fetch the matching files of `id` or `id@revision`, and return the folder of that revision."""
    try:
        from huggingface_hub import errors, snapshot_download
    except ImportError:
        raise SpecError(
            f"{reference} is not on this machine, and downloading it needs the hub's client: "
            "pip install huggingface_hub."
        ) from None
    name, _, revision = reference.partition("@")
    try:
        return Path(
            snapshot_download(
                name,
                revision=revision or None,
                allow_patterns=patterns,
                ignore_patterns=list(ignored),
                local_files_only=offline,
            )
        )
    except errors.GatedRepoError as error:
        raise SpecError(f"{reference} is gated. Accept its terms on the hub, then run `hf auth login`.") from error
    except (errors.HFValidationError, errors.RepositoryNotFoundError, errors.RevisionNotFoundError) as error:
        raise SpecError(
            f"{reference} is neither a folder nor a model you can access on the Hugging Face hub."
        ) from error
    except Exception as error:
        reason = textwrap.shorten(str(error.__cause__ or error), 300, placeholder=" …")
        raise SpecError(f"{reference} is not a folder, and could not be fetched from the hub: {reason}") from error


def local_revision(weight_files: Iterable[Path], configuration: bytes = b"") -> str:
    """Hash the configuration and blocks sampled from the weights."""
    digest = hashlib.sha256(configuration)
    for path in weight_files:
        size = path.stat().st_size
        with path.open("rb") as file:
            for start in range(0, size, max(2**16, size // 256)):
                file.seek(start)
                digest.update(file.read(2**16))
    return digest.hexdigest()[:12]
