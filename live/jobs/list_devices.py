"""Prints this machine's devices. The Live page runs it as a subprocess, since the dashboard never imports torch."""

import torch

from ..engines.transformers import devices
from .messages import DeviceList

if __name__ == "__main__":
    names = {name: devices.Device(torch.device(name)).conditions()["device"] for name in devices.available()}
    print(DeviceList(devices=names).encode())
