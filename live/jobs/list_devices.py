"""Prints the devices of this machine, or of a Ray cluster. The Live page runs it, and imports neither torch nor Ray."""

import sys
from collections.abc import Iterator
from contextlib import suppress

import psutil

from ...schemas.errors import InferdeckError
from ...schemas.specs.engines import EngineName
from ..engines import servers
from .executors import ray_cluster
from .executors.local import has_live_extra
from .machines import LOCAL, Machine
from .messages import DeviceList


def _torch_devices() -> DeviceList:
    import torch

    from ..engines.transformers import devices

    names = {name: devices.Device(torch.device(name)).conditions()["device"] for name in devices.available()}
    memory = {name: torch.cuda.get_device_properties(name).total_memory for name in names if name.startswith("cuda")}
    return DeviceList(devices=names, memory=memory | {"cpu": psutil.virtual_memory().total})


def _installed_engines() -> Iterator[EngineName]:
    for name in servers.MODULES:
        with suppress(InferdeckError):
            servers.import_engine(name).require_installed()
            yield name


if __name__ == "__main__":
    machine = Machine.decode(sys.argv[1]) if sys.argv[1:] else LOCAL
    try:
        if machine.queue is None:
            print(DeviceList(devices={}, nodes=ray_cluster.list_devices(machine)).encode())
        else:
            listed = _torch_devices() if has_live_extra() else DeviceList(devices={})
            print(listed.model_copy(update={"engines": list(_installed_engines())}).encode())
    except InferdeckError as error:
        sys.exit(" ".join(str(error).split()))
