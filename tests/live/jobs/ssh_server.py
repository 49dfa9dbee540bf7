"""A real sshd on loopback, with keys of its own, and an `ssh` whose config calls it `box` and `other-box`."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

SERVER_CONFIG = """
ListenAddress 127.0.0.1:{port}
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/user_key.pub
AuthenticationMethods publickey
PidFile none
StrictModes no
DisableForwarding yes
PermitUserRC no
SetEnv HOME={folder} PATH={folder}/host-bin:/usr/bin:/bin PYTHONPATH={python_path} OMP_NUM_THREADS=1
"""
CLIENT_CONFIG = """
Host box other-box
  HostKeyAlias box
Host *
  HostName 127.0.0.1
  Port {port}
  IdentityFile {folder}/user_key
  IdentitiesOnly yes
  UserKnownHostsFile {folder}/known_hosts
  GlobalKnownHostsFile /dev/null
"""


@dataclass
class Host:
    folder: Path
    process: subprocess.Popen

    @property
    def client_path(self):
        return f"{self.folder}/client-bin:{os.environ['PATH']}"

    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")


def write_script(path, command):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\n{command} "$@"\n')
    path.chmod(0o755)


@contextmanager
def serving(folder):
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (sshd and shutil.which("ssh")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("OpenSSH's sshd and ssh are not both installed")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # root's sshd needs it
    folder.mkdir(exist_ok=True)
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        settings = {"port": free.getsockname()[1], "folder": folder, "python_path": os.environ.get("PYTHONPATH", "")}
    (folder / "sshd_config").write_text(SERVER_CONFIG.format(**settings))
    (folder / "ssh_config").write_text(CLIENT_CONFIG.format(**settings))
    (folder / "known_hosts").write_text(f"box {(folder / 'host_key.pub').read_text()}")
    write_script(folder / "client-bin" / "ssh", f"exec {shutil.which('ssh')} -F {folder}/ssh_config")
    (folder / "log").touch()
    process = subprocess.Popen([sshd, "-D", "-f", folder / "sshd_config", "-E", folder / "log"])
    try:
        while "Server listening" not in (folder / "log").read_text():
            assert process.poll() is None, (folder / "log").read_text()
            time.sleep(0.05)
        yield Host(folder, process)
    finally:
        process.terminate()
        process.wait()
