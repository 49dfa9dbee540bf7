"""Starts each arm's server, scores a text through it, and measures its speed and memory under load."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ...schemas.records import Trial
from ...schemas.specs.base import SpecError
from ...schemas.specs.endpoint import Workload
from ...schemas.specs.engines import Arm, Spec
from ..engines import failures
from ..engines.openai import load_test
from ..engines.openai.client import Client
from ..engines.openai.errors import ServerHungError
from ..engines.servers import Capacity, Engine, import_engine, programs
from ..engines.servers.process import Server
from ..meters import host_memory, nvml
from ..meters.records import TIMED_METRICS, measured
from ..prompts import chat_scripts, texts

TEMPLATE_TOKENS = 64  # allowed for a chat template's own text, in each turn
BYTES_PER_TOKEN = 2  # fewer than any usual tokenizer averages, so that a chat fits
START_BASIS = "until the server was healthy"  # other experiments' load_time leaves out starting a program
CRASH_WAIT_S = 2  # a server that aborts drops its connections before it exits


@dataclass
class LoadedArm:
    engine: Engine
    nll: Trial = field(default_factory=lambda: Trial({}, "partial"))  # the same for every workload
    notes: list[str] = field(default_factory=list)
    server: Server | None = None
    gpus: nvml.ServerWatch = field(default_factory=nvml.ServerWatch)

    def start(self, spec: Spec, arm: Arm, capacity: Capacity) -> Server:
        """Return the running server, or start one."""
        if not self.server:
            command = self.engine.command(
                spec, arm, largest_capacity(spec) if self.engine.RESERVES_MEMORY else capacity
            )
            self.gpus = nvml.ServerWatch()
            with self.gpus.sampling():
                self.server = Server(command, spec.start_timeout)
        return self.server

    def stop(self) -> None:
        if self.server:
            self.server.stop()
            self.server = None


def check(spec: Spec, arm: Arm) -> dict[str, str]:
    if os.name != "posix":
        raise SpecError("Inferdeck starts servers only on Linux and macOS. Use WSL, or start one and run `endpoint`.")
    if not texts.read(spec.text).strip():
        raise SpecError(f"The text {spec.text} is empty.")
    conditions = {"engine": arm.engine, "dataset": texts.dataset_name(spec.text)} | programs.conditions(arm)
    return conditions | import_engine(arm.engine).check(spec, arm, largest_capacity(spec))


def load(spec: Spec, arm: Arm) -> LoadedArm:
    loaded = LoadedArm(import_engine(arm.engine))
    is_starting = False

    def start() -> Server:
        nonlocal is_starting
        is_starting = True
        server = loaded.start(spec, arm, _scoring_capacity(spec))
        is_starting = False
        return server

    try:
        loaded.nll = loaded.engine.score(spec, arm, start)
    except Exception as error:
        if is_starting:
            raise
        loaded.notes.append(f"{arm.name} has no NLL. {failures.log_and_summarize(error)}")
        loaded.stop()  # time and memory can still be measured, on a new server
    if not loaded.engine.RESERVES_MEMORY:
        loaded.stop()
    return loaded


def measure(spec: Spec, arm: Arm, loaded: LoadedArm, workload: Workload) -> Iterator[Trial | str]:
    yield from loaded.notes
    server = loaded.start(spec, arm, capacity_for(spec, workload))
    hangs: list[ServerHungError] = []

    def run() -> list[Trial | str]:
        results: list[Trial | str] = []
        sends = _load_test(spec, arm, loaded.engine, server, workload)
        with loaded.gpus.sampling():
            try:
                results.extend(sends)
            except ServerHungError as error:  # what was measured before it is kept
                hangs.append(error)
        has_failures = any(isinstance(result, Trial) and result.status != "ok" for result in results)
        server.require_running("during the workload", CRASH_WAIT_S if has_failures else 0)
        return list(_with_memory(results, server, loaded.gpus))

    keeps_server = False
    try:
        for result in loaded.engine.measure(spec, arm, workload, server, run):
            yield result if isinstance(result, str) else _with_nll(result, loaded.nll)
        if hangs:
            raise hangs[0]
        keeps_server = loaded.engine.RESERVES_MEMORY and workload != spec.workloads[-1]
    finally:
        if not keeps_server:
            loaded.stop()


def command_line(spec: Spec, arm: Arm, workload: Workload) -> str:
    """Return the command that serves this workload, without its address and without secrets."""
    engine, added = import_engine(arm.engine), programs.conditions(arm)
    command = engine.command(
        spec, arm, largest_capacity(spec) if engine.RESERVES_MEMORY else capacity_for(spec, workload)
    )
    own = shlex.join(command.arguments[: len(command.arguments) - len(programs.extra_arguments(arm))])
    environment = f"env {added['environment']}" if "environment" in added else None
    return " ".join(filter(None, [environment, own, added.get("arguments")]))


def capacity_for(spec: Spec, workload: Workload) -> Capacity:
    if workload.prompt_len:
        tokens = workload.prompt_len + workload.output_len
    else:
        script = chat_scripts.read(spec.script)
        script_bytes = len("".join([script.system or "", *(turn.say for turn in script.turns)]).encode())
        tokens = script_bytes // BYTES_PER_TOKEN + len(script.turns) * (workload.output_len + TEMPLATE_TOKENS)
    return Capacity(workload.max_in_flight, tokens, workload.kind != "generation", workload.concurrency is None)


def largest_capacity(spec: Spec) -> Capacity:
    """Return a capacity that is enough for the NLL and for each workload."""
    capacities = [_scoring_capacity(spec), *(capacity_for(spec, workload) for workload in spec.workloads)]
    return Capacity(
        max(capacity.sequences for capacity in capacities),
        max(capacity.tokens for capacity in capacities),
        any(capacity.reuses_prompts for capacity in capacities),
        any(capacity.is_unlimited for capacity in capacities),
    )


def _scoring_capacity(spec: Spec) -> Capacity:
    return Capacity(1, spec.nll_context + 2)  # a passage's first token is not scored, and a server generates one more


def _load_test(spec: Spec, arm: Arm, engine: Engine, server: Server, workload: Workload) -> Iterator[Trial | str]:
    client = Client(f"{server.url}/v1", spec.timeout)
    options = engine.client_options(spec, arm, workload)
    target = load_test.Server(arm.name, client, server.command.model, engine=arm.engine, **options)
    tokens = engine.tokenize(spec, arm, server) if workload.prompt_len else None
    return load_test.measure(target, workload, text=spec.text, script=spec.script, seed=spec.seed, tokens=tokens)


def _with_memory(results: list[Trial | str], server: Server, gpus: nvml.ServerWatch) -> Iterator[Trial | str]:
    """Add the server's peaks since it started, and what may have disturbed it."""
    pids = server.pids()
    observation = gpus.observe(pids) if server.command.uses_gpu else nvml.Observation()
    measurements = measured(ram_peak=host_memory.tree_peak(pids), vram_process=observation.process_bytes)
    measurements += measured(START_BASIS, load_time=server.start_time)
    caveats = [*server.command.caveats, *observation.caveats(TIMED_METRICS)]
    if observation.why_no_memory:
        yield f"vram_process is missing: {observation.why_no_memory}."
    for result in results:
        if isinstance(result, str):
            yield result
        elif result.status == "failed":
            yield replace(result, status="oom") if failures.mentions_out_of_memory(server.log()) else result
        else:
            yield replace(result, measurements=result.measurements + measurements, caveats=result.caveats + caveats)


def _with_nll(trial: Trial, nll: Trial) -> Trial:
    if trial.status not in ("ok", "partial"):
        return trial
    return replace(
        trial,
        status=nll.status if trial.status == "ok" else trial.status,
        measurements=trial.measurements + nll.measurements,
        series=trial.series + nll.series,
    )
