"""Runs rounds on one host, through the user's own `ssh`. The job travels on stdin, and never in a command."""

import shlex
import subprocess
import tempfile
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress

from ....schemas.specs.base import SpecError
from .. import round_messages
from ..folder import Job
from ..machines import Machine
from ..messages import Message
from ..round_messages import Round, RoundFinished, RoundLost, RoundMessage, RoundRefused
from ..worker_processes import CANCEL_POLL_S, CancelledError
from . import remote_job, ssh_agent

# No prompt, since a job has no terminal. No forwarded port or configured command, which are for the user's own logins.
OPTIONS = ("BatchMode=yes", "ClearAllForwardings=yes", "RemoteCommand=none", "ConnectTimeout=20")
KEEPALIVE_OPTIONS = ("ServerAliveInterval=10", "ServerAliveCountMax=4")
VENV = "~/.inferdeck"  # on the host. It is looked in before PATH.
SSH_FAILED = 255  # ssh's own exit status, as opposed to the remote command's
RECONNECT_DELAY_S = 3
EXIT_TIMEOUT_S = 5


def command(machine: Machine, module: str) -> list[str]:
    """Return the command that runs one of Inferdeck's modules on the host."""
    # PYTHONSAFEPATH keeps a clone at ~/inferdeck from being imported in place of the installed package.
    script = f'PATH={VENV}/bin:"$PATH" PYTHONSAFEPATH=1 exec {_python(machine) or "python3"} -m {module}'
    options = [f"-o{option}" for option in (*OPTIONS, *KEEPALIVE_OPTIONS)]
    return ["ssh", "-T", *options, "--", machine.address, shlex.join(["sh", "-c", script])]


def describe_failure(machine: Machine, returncode: int, stderr: str) -> str:
    """Say why the host ran nothing, and how to mend that."""
    reason = last_line(stderr) or f"exit status {returncode}"
    if returncode == SSH_FAILED:
        check = shlex.join(["ssh", machine.address])
        return f"Cannot connect to {machine.name}: {reason}. `{check}` must work without asking anything."
    return f"Inferdeck does not start on {machine.name}: {reason}. {_install_hint(machine)}"


def last_line(stderr: str) -> str:
    return stderr.strip().rpartition("\n")[2].rstrip(".")


def _python(machine: Machine) -> str | None:
    if machine.python and machine.python.startswith("~/"):
        return f"~/{shlex.quote(machine.python[2:])}"
    return machine.python and shlex.quote(machine.python)


def _install_hint(machine: Machine) -> str:
    python = _python(machine) or f"python3 -m venv {VENV} && {VENV}/bin/python"
    install = f'cat > inferdeck.tar.gz && {python} -m pip install "./inferdeck.tar.gz[live]"'
    mend = f"git archive --format=tar.gz HEAD | {shlex.join(['ssh', machine.address, install])}"
    return f"To install it there, run this in the clone that you installed from:\n{mend}\n"


class SshExecutor:
    def __init__(self, job: Job, *, trust_remote_code: bool = False) -> None:
        self._job = job
        self._machine = job.machine()
        self._packed = remote_job.pack(job, trust_remote_code=trust_remote_code)
        self._connection: _Connection | None = None

    def connect(self) -> None:
        name = self._machine.name
        connection = self._connection = _Connection(self._job)
        greeting = next((line for line in connection.lines() if line.startswith(ssh_agent.GREETING)), None)
        if greeting is None:
            raise SpecError(describe_failure(self._machine, *self._disconnect()))
        has_torch = greeting.strip() == ssh_agent.greeting(with_torch=True)
        if not has_torch and greeting.strip() != ssh_agent.greeting(with_torch=False):
            problem = f"{name} has another version of Inferdeck."
        elif not has_torch and self._job.spec().needs_torch:
            problem = f"This experiment needs torch and transformers, and {name} lacks them."
        else:
            connection.start(self._packed)
            return
        self._disconnect()
        raise SpecError(f"{problem} {_install_hint(self._machine)}")

    def run(self, rounds: Sequence[Round]) -> Generator[RoundMessage]:
        for index, round_ in enumerate(rounds):
            if not self._connection:
                time.sleep(RECONNECT_DELAY_S)
                try:
                    self.connect()
                except SpecError as error:
                    yield from (RoundLost(round=waiting.number, cause=str(error)) for waiting in rounds[index:])
                    return
            yield from self._run_round(round_)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _run_round(self, round_: Round) -> Iterator[RoundMessage]:
        assert self._connection
        self._connection.send(round_)
        for line in self._connection.lines():
            try:
                message = round_messages.decode(line)
            except ValueError:  # cut short when the connection broke
                continue
            yield message
            if isinstance(message, RoundFinished | RoundRefused | RoundLost):
                return
        returncode, stderr = self._disconnect()
        reason = last_line(stderr) or f"ssh exited with status {returncode}"
        yield RoundLost(round=round_.number, cause=f"The connection to {self._machine.name} ended: {reason}.")

    def _disconnect(self) -> tuple[int, str]:
        """Close the connection, and return ssh's exit status and what it printed on stderr."""
        assert self._connection
        connection, self._connection = self._connection, None
        outcome = connection.close()
        if self._job.cancelled:
            raise CancelledError
        return outcome


class _Connection:
    """A running `ssh`, with the agent at its other end. Even `kill -9` of this process closes the agent's stdin."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._popen = subprocess.Popen(
                command(job.machine(), ssh_agent.__name__),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                start_new_session=True,  # Ctrl-C cancels the job, and must not look like a lost connection
            )
        except FileNotFoundError:
            raise SpecError("There is no `ssh` on PATH. Install the OpenSSH client.") from None
        assert self._popen.stdin and self._popen.stdout
        self._stdin, self._stdout = self._popen.stdin, self._popen.stdout
        self._sending = threading.Lock()
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def start(self, packed: Message) -> None:
        """Send the job, and from then on a heartbeat."""
        self.send(packed)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    def send(self, message: Message | None) -> None:
        with self._sending, suppress(OSError, ValueError):  # `lines` ends if ssh has gone
            self._stdin.write(f"{message.encode() if message else ''}\n".encode())
            self._stdin.flush()

    def lines(self) -> Iterator[str]:
        return (line.decode(errors="replace") for line in self._stdout)

    def close(self) -> tuple[int, str]:
        self._closing.set()
        self._watcher.join()
        self._stdout.close()
        with self._stderr:
            self._stderr.seek(0)
            stderr = self._stderr.read().decode(errors="replace")
        if stderr:
            self._job.add_to_log(stderr)
        return self._popen.wait(), stderr

    def _send_heartbeats(self) -> None:
        while not self._closing.wait(ssh_agent.HEARTBEAT_S):
            self.send(None)

    def _watch(self) -> None:
        while not (self._job.cancelled or self._closing.wait(CANCEL_POLL_S)):
            pass
        if self._sending.acquire(timeout=1):  # a write that is stuck ends only when ssh does
            with suppress(OSError):
                self._stdin.close()
            self._sending.release()
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(EXIT_TIMEOUT_S)
        self._popen.kill()
