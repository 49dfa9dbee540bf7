"""Packs a job on this machine, and runs its rounds on another. SSH and Ray share this."""

import hashlib
import tempfile
import traceback
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from ....schemas.specs.base import SpecError
from ....schemas.specs.parser import parse
from ...prompts import texts
from ..folder import Job
from ..round_messages import LogText, PackedFile, PackedJob, Round, RoundLost, RoundMessage, RoundRefused
from ..worker_processes import CancelledError
from .local import LocalExecutor

FILE_SETTINGS = ("text", "script")
LOG_POLL_S = 0.2
PACKAGE_FOLDER = Path(__file__).parents[3]


def code_fingerprint() -> str:
    """Hash the code that measures. Two machines must have the same, or their trials would differ in method."""
    paths = [path for folder in ("live", "schemas") for path in (PACKAGE_FOLDER / folder).rglob("*.py")]
    sources = sorted(path.read_text(encoding="utf-8") for path in paths)
    return hashlib.sha256("".join(sources).encode()).hexdigest()[:12]


def pack(job: Job, *, trust_remote_code: bool) -> PackedJob:
    """Read the job's spec and the files that it names, or raise a SpecError."""
    spec = job.spec()
    paths = {setting: path for setting in FILE_SETTINGS if (path := getattr(spec, setting, None))}
    files = {setting: PackedFile(name=Path(path).name, text=texts.read(path)) for setting, path in paths.items()}
    return PackedJob(spec=spec.toml(), files=files, trust_remote_code=trust_remote_code)


class RemoteJob:
    """Another machine's job, unpacked into a temporary folder here. Closing it ends its workers."""

    def __init__(self, packed: PackedJob) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="inferdeck-")
        self._job = Job(Path(self._folder.name))
        paths = {}
        for setting, file in packed.files.items():
            path = self._job.folder / setting / Path(file.name).name
            path.parent.mkdir()
            path.write_text(file.text, encoding="utf-8")
            paths[setting] = str(path)
        self._job.spec_file.write_text(parse(packed.spec, overrides=paths).toml(), encoding="utf-8")
        self._job.log_file.touch()
        self._log = self._job.log_file.open("rb")
        self._unsent_log = b""
        self._executor = LocalExecutor(self._job, trust_remote_code=packed.trust_remote_code)
        self._thread = ThreadPoolExecutor(1)

    def run(self, round_: Round) -> Generator[RoundMessage]:
        """Yield the round's messages, with what its workers log in the meantime."""
        messages: SimpleQueue[RoundMessage | None] = SimpleQueue()
        self._thread.submit(self._run, round_, messages)
        while True:
            try:
                message = messages.get(timeout=LOG_POLL_S)
            except Empty:
                yield from self._new_log_lines(round_)
                continue
            if message is None:
                return
            yield from self._new_log_lines(round_)
            yield message

    def cancel(self) -> None:
        """End the running round. Any thread may call this."""
        with suppress(FileNotFoundError):  # already closed
            self._job.cancel()

    def close(self) -> None:
        self.cancel()
        self._thread.shutdown()
        self._executor.close()
        self._log.close()
        self._folder.cleanup()

    def _run(self, round_: Round, messages: SimpleQueue[RoundMessage | None]) -> None:
        try:
            self._executor.connect()
            for message in self._executor.run([round_]):
                messages.put(message)
        except CancelledError:
            pass
        except SpecError as error:
            messages.put(RoundRefused(round=round_.number, cause=str(error)))
        except Exception as error:  # such as a full disk
            messages.put(LogText(round=round_.number, text=traceback.format_exc()))
            messages.put(RoundLost(round=round_.number, cause=f"The round stopped with {error!r}."))
        finally:
            messages.put(None)

    def _new_log_lines(self, round_: Round) -> Generator[LogText]:
        lines, newline, self._unsent_log = (self._unsent_log + self._log.read()).rpartition(b"\n")
        if newline:
            yield LogText(round=round_.number, text=(lines + newline).decode(errors="replace"))
