"""The first message to Ray's driver, and its reply. After them, rounds go in and their messages come out."""

from ...machines import Machine
from ...messages import Message
from ...round_messages import PackedJob


class Connect(Message):
    machine: Machine
    job: PackedJob | None = None  # without one, the driver only lists the devices


class Connected(Message):
    devices: list[str]
    refusal: str | None = None
