"""The choice of machine, among those that config.toml names, and what each one has."""

import streamlit as st

from ....live.engines.servers import import_engine
from ....live.jobs import dashboard_launch, machines
from ....live.jobs.executors import local
from ....live.jobs.machines import LOCAL, Machine
from ....live.jobs.messages import DeviceList
from ....schemas.specs import engines
from ....schemas.specs.base import Spec, SpecError
from .. import text, url_state

PARAMETER = "on"
REMOTE_CACHE_S = 300


def offered() -> dict[str, Machine]:
    """Return this machine and the named ones. A broken config.toml is reported, and offers none."""
    try:
        return {LOCAL.name: LOCAL} | machines.named()
    except SpecError as error:
        st.warning(text.literal(str(error)))
        return {LOCAL.name: LOCAL}


def select(options: dict[str, Machine]) -> Machine:
    def label(name: str) -> str:
        return "This machine" if options[name] == LOCAL else name

    return options[url_state.select("Machine", PARAMETER, list(options), None, label)]


def on_screen(options: dict[str, Machine]) -> Machine:
    """Return the machine that the widget holds now, which may have changed in the same instant as a click."""
    return options[url_state.widget_value(PARAMETER) if len(options) > 1 else LOCAL.name]


def devices(machine: Machine) -> DeviceList | SpecError:
    """Return what the machine has, or why it cannot say."""
    with st.spinner(
        text.literal(f"Looking for devices on {machine.name}") if machine != LOCAL else "Looking for devices"
    ):
        return _local_devices() if machine == LOCAL else _remote_devices(machine.encode())


def forget_devices() -> None:
    _local_devices.clear()
    _remote_devices.clear()


def show_devices(machine: Machine, listed: DeviceList | SpecError) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        if isinstance(listed, SpecError):
            problem, _, command = str(listed).partition("\n")
            st.markdown(f":small[:red[{text.literal(problem)}]]")
            if command:
                st.code(command.strip(), "bash", wrap_lines=True)
        else:
            names = [*listed.nodes, *(f"{name}, {product}" for name, product in listed.devices.items())]
            st.caption(text.literal(f"{machine.name} has: {'; '.join(names) or 'no torch'}."))
        st.button("Look again", on_click=forget_devices, type="tertiary", icon=":material/refresh:")


def describe_device(spec: Spec, machine: Machine, listed: DeviceList | SpecError) -> str:
    """Say where the spec will run, or raise a SpecError if the machine cannot run it."""
    if isinstance(listed, SpecError) and machine != LOCAL:
        raise SpecError(f"{machine.name} is not ready.")
    if isinstance(spec, engines.Spec):
        return _describe_servers(spec, machine, listed)
    if not spec.needs_torch:
        return "Runs on your server" if machine == LOCAL else f"Runs from {machine.name}"
    return _describe_torch_device(spec, machine, listed)


def _describe_servers(spec: engines.Spec, machine: Machine, listed: DeviceList | SpecError) -> str:
    """Name no device, since llama.cpp and vLLM may see other ones than torch does."""
    names = list(dict.fromkeys(arm.engine for arm in spec.arms))
    if "transformers" in names:
        _describe_torch_device(spec, machine, listed)  # raises if torch or the device is missing
    if machine.queue == LOCAL.queue:  # another machine's programs are checked there, when the job starts
        for name in names:
            import_engine(name).require_installed()
    where = "this machine" if machine == LOCAL else machine.name
    listed_names = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"Starts {listed_names} on {where}" + (", as Ray finds room" if machine.queue is None else "")


def _describe_torch_device(spec: Spec, machine: Machine, listed: DeviceList | SpecError) -> str:
    if isinstance(listed, SpecError):
        return "torch is installed, but fails to start. A job's log will say why."
    if machine.queue is None:
        return f"Runs on {machine.name}, as Ray finds room"
    where = "This machine" if machine == LOCAL else machine.name
    if not listed.devices:
        raise SpecError(f"This run needs torch and transformers. {where} lacks them. {local.INSTALL_HINT}")
    resolved = {"auto": next(iter(listed.devices)), "cuda": "cuda:0"}.get(spec.device, spec.device)
    if resolved not in listed.devices:
        raise SpecError(f"{where} has no device named {spec.device}. It has {', '.join(listed.devices)}.")
    return f"Runs on {listed.devices[resolved]}" + ("" if machine == LOCAL else f", on {machine.name}")


@st.cache_resource(show_spinner=False)
def _local_devices() -> DeviceList | SpecError:
    return _ask(LOCAL) if local.has_live_extra() else DeviceList(devices={})


@st.cache_resource(show_spinner=False, ttl=REMOTE_CACHE_S)
def _remote_devices(encoded_machine: str) -> DeviceList | SpecError:
    return _ask(Machine.decode(encoded_machine))


def _ask(machine: Machine) -> DeviceList | SpecError:
    try:
        return dashboard_launch.list_devices(machine)
    except SpecError as error:  # it is kept too, or every keystroke would wait for a host that is down
        return error
