"""Prints the devices of this machine, or of a Ray cluster. The Live page runs it, and imports neither torch nor Ray."""

import sys

from ...schemas.errors import InferdeckError
from .executors import ray_cluster
from .executors.local import has_live_extra
from .machines import LOCAL, Machine
from .messages import DeviceList


def _torch_devices() -> dict[str, str]:
    import torch

    from ..engines.transformers import devices

    return {name: devices.Device(torch.device(name)).conditions()["device"] for name in devices.available()}


if __name__ == "__main__":
    machine = Machine.decode(sys.argv[1]) if sys.argv[1:] else LOCAL
    try:
        if machine.queue is None:
            print(DeviceList(devices={}, nodes=ray_cluster.list_devices(machine)).encode())
        else:
            print(DeviceList(devices=_torch_devices() if has_live_extra() else {}).encode())
    except InferdeckError as error:
        sys.exit(" ".join(str(error).split()))
