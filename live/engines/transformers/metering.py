"""Applies the meters to a loaded model, and adds what they saw to a trial. Every experiment on a model uses these."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ....schemas.records import Measurement, Trial, TrialCaveat
from ...meters import allocator, nvml
from ...meters.records import TIMED_METRICS, measured
from ...meters.tensor_sizes import storage_bytes
from . import quantization
from .decoding import Generation
from .loading import LoadedModel

MAX_DEVICE_WAIT = 0.1  # if the host waits for less of a step than this, it is the device that waits for the host
MIN_DEVICE_BOUND_UTILIZATION = 0.5
DECODE_METRICS = [
    *("tpot", "itl", "e2e", "decode_throughput", "output_throughput", "bandwidth_utilization"),
    *("energy_per_token", "token_cost"),
]


def measure_memory(loaded: LoadedModel, work: Callable[[], object], reused: int = 0) -> list[Measurement]:
    """Run `work` under the allocator's meter and the driver's. `reused` is as for `allocator.measure`."""
    device = loaded.device.torch_device
    process_peaks = [loaded.load_vram_peak]

    def watched_work() -> None:
        with nvml.watch(device) as observation:
            work()
        process_peaks.append(observation.process_bytes)

    measurements = allocator.measure(device, watched_work, storage_bytes(loaded.model), reused)
    return measurements + measured(vram_process=max(filter(None, process_peaks)) if all(process_peaks) else None)


def report(
    loaded: LoadedModel, trial: Trial, timed: nvml.Observation, output_tokens: int, runs: Sequence[Generation] = ()
) -> Iterator[Trial | str]:
    """Yield notes, then the trial with its energy and with caveats on how it ran. `timed` watched the timed pass."""
    yield from timed.notes()
    conditions = {}
    if (method := quantization.stored_method(loaded.checkpoint)) and not quantization.is_quantized(loaded.model):
        conditions = quantization.dequantized(method, loaded.precision)
        yield f"transformers dequantised {loaded.checkpoint.name} from {method}, so it ran in {loaded.precision}."
    caveats = list(timed.caveats(TIMED_METRICS))
    if loaded.device.kind != "cpu":
        caveats += host_bound(runs, trial.measurements)
    yield replace(
        trial,
        conditions=trial.conditions | conditions,
        measurements=trial.measurements + timed.energy(output_tokens),
        caveats=trial.caveats + caveats,
    )


def host_bound(runs: Sequence[Generation], measurements: Sequence[Measurement]) -> list[TrialCaveat]:
    """Give a caveat if the device had all but finished each decode step by the time the host had launched it.

    A model that synchronises within its step looks the same, so a high bandwidth utilization overrules that sign.
    """
    decoding, waiting = sum(sum(run.gaps) for run in runs), sum(sum(run.waits[1:]) for run in runs)
    utilization = next((entry.value for entry in measurements if entry.metric == "bandwidth_utilization"), None)
    if waiting >= MAX_DEVICE_WAIT * decoding or (utilization or 0) >= MIN_DEVICE_BOUND_UTILIZATION:
        return []
    return [host_bound_caveat(utilization)]


def host_bound_caveat(utilization: float | None) -> TrialCaveat:
    share = "" if utilization is None else f", at {utilization:.0%} of the GPU's memory bandwidth"
    finding = f"Decoding was bound by the host and not by the GPU{share}, so its speed mostly measures Python."
    return TrialCaveat(
        "host bound", finding, "To compare decode speed, run generation arms with cuda_graph = true.", DECODE_METRICS
    )
