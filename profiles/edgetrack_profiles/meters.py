"""Measuring DDR traffic, where the board and the user's rights allow."""

import errno
import os
from collections.abc import Sequence
from statistics import fmean

from edgetrack_profiles.board import Board
from edgetrack_profiles.counters import RAW, EventCounter
from edgetrack_profiles.health import HealthMonitor
from edgetrack_profiles.readings import Health
from edgetrack_profiles.traffic import CACHE_LINE_BYTES

_IDLE_SAMPLES = 2
_PERF_RIGHTS = "Run `sudo sysctl kernel.perf_event_paranoid=2`; a container also needs `--cap-add PERFMON`."


class DdrMeter:
    """This one measures nothing. `note` says why not, or in the others what the figure covers."""

    is_measuring = False

    def __init__(self, note: str) -> None:
        self.note = note

    def frame_bytes(self, interval_s: float) -> float | None:
        """Bytes since the last call, which was `interval_s` ago; None if they cannot be told."""
        return None

    def close(self) -> None:
        pass


class PmuMeter(DdrMeter):
    is_measuring = True

    def __init__(self, reads: EventCounter, writes: EventCounter | None) -> None:
        what = "reads and writes" if writes else "reads only, less prefetches: a lower bound"
        super().__init__(
            f"Counted by the processor for this whole process, video decoding included ({what})."
        )
        self._counters = [reads, writes] if writes else [reads]

    def frame_bytes(self, interval_s: float) -> float | None:
        counts = [count for counter in self._counters if (count := counter.take()) is not None]
        # No frame can be read without a miss; a counter that stays at zero is not wired to the event.
        return sum(counts) * CACHE_LINE_BYTES or None if len(counts) == len(self._counters) else None

    def close(self) -> None:
        while self._counters:
            self._counters.pop().close()


class EmcMeter(DdrMeter):
    is_measuring = True

    def __init__(self, monitor: HealthMonitor, bus_bytes: int, idle_bytes_s: float) -> None:
        super().__init__(
            f"From the memory controller's load, for the whole system, less {idle_bytes_s / 1e9:.1f} GB/s "
            "when idle. The load comes in steps of 1%; a rise of less than a step gives the estimate."
        )
        self._monitor, self._bus_bytes, self._idle_bytes_s = monitor, bus_bytes, idle_bytes_s
        self._samples: tuple[Health, ...] = ()
        self._rise_bytes_s: float | None = None

    def frame_bytes(self, interval_s: float) -> float | None:
        if self._samples is not (samples := self._monitor.recent):
            self._samples, self._rise_bytes_s = samples, self._rise(samples)
        return self._rise_bytes_s and self._rise_bytes_s * interval_s

    def _rise(self, samples: Sequence[Health]) -> float | None:
        clock_mhz, rate = samples[-1].emc_clock_mhz, emc_bytes_s(samples, self._bus_bytes)
        if clock_mhz is None or rate is None:
            return None
        rise = rate - self._idle_bytes_s
        return rise if rise >= _percent_bytes_s(clock_mhz, self._bus_bytes) else None


def _percent_bytes_s(clock_mhz: float, bus_bytes: int) -> float:
    """One percent of load. DDR moves data on both edges of its clock."""
    return clock_mhz * 1e6 * 2 * bus_bytes / 100


def emc_bytes_s(samples: Sequence[Health], bus_bytes: int) -> float | None:
    """Mean traffic. Each load is a share of the peak at that sample's own clock."""
    rates = [
        sample.emc_load_percent * _percent_bytes_s(sample.emc_clock_mhz, bus_bytes)
        for sample in samples
        if sample.emc_load_percent is not None and sample.emc_clock_mhz
    ]
    return fmean(rates) if rates else None


def open_meter(board: Board, monitor: HealthMonitor) -> DdrMeter:
    """Call it while idle, and before starting the threads whose traffic is to count."""
    if board.monitor == "tegrastats":
        return _open_emc(board, monitor)
    if board.pmu_read_event:
        return _open_pmu(board.pmu_read_event, board.pmu_write_event)
    return DdrMeter("No DDR counter is known for this machine.")


def _open_emc(board: Board, monitor: HealthMonitor) -> DdrMeter:
    if board.ddr_bus_bytes is None:
        return DdrMeter("The module's bus width is unknown. Set EDGETRACK_BOARD to its profile's name.")
    if emc_bytes_s(monitor.first_samples(1), board.ddr_bus_bytes) is None:
        return DdrMeter(
            "tegrastats is absent or shows no memory load. It shows it only to root: run edgetrack with sudo."
        )
    idle_bytes_s = emc_bytes_s(monitor.first_samples(_IDLE_SAMPLES), board.ddr_bus_bytes)
    assert idle_bytes_s is not None
    return EmcMeter(monitor, board.ddr_bus_bytes, idle_bytes_s)


def _open_pmu(read_event: int, write_event: int | None) -> DdrMeter:
    if os.uname().machine != "aarch64":  # the same event numbers mean other things elsewhere
        return DdrMeter("The board's DDR counters need a 64-bit Arm system.")
    reads = None
    try:
        reads = EventCounter(RAW, read_event)
        return PmuMeter(reads, EventCounter(RAW, write_event) if write_event else None)
    except OSError as error:
        if reads:
            reads.close()
        if error.errno in (errno.EACCES, errno.EPERM):
            return DdrMeter(f"The processor's counters need more rights. {_PERF_RIGHTS}")
        return DdrMeter(f"This kernel offers no processor counters ({error.strerror}); a newer one may.")
