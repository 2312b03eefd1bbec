"""Parsing what the boards' own tools print. Whatever a text does not say is None, and never zero."""

import re
from typing import NamedTuple

import msgspec

_THROTTLE_BITS = ("undervoltage", "frequency capped", "throttled", "soft temperature limit")
_THROTTLE_HISTORY_SHIFT = 16
# AGX modules have no rail for the total. Their fourth rail is fed from the last of these.
_TOTAL_RAILS = (("VDD_IN",), ("VIN",), ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"))
_OFFLINE_ZONE_C = -256
_SUFFIXES = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}


class Health(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The board's condition at one moment."""

    # On the clock of the frames' `capture_time_s`.
    time_s: float | None = None
    # The hottest sensor.
    temperature_c: float | None = None
    power_w: float | None = None
    cpu_clock_mhz: float | None = None
    gpu_load_percent: float | None = None
    # The memory controller's load is a share of its peak at this clock.
    emc_load_percent: float | None = None
    emc_clock_mhz: float | None = None
    # What limits the clock now, and what has since the board started.
    throttling: tuple[str, ...] | None = None
    past_throttling: tuple[str, ...] | None = None


class Processor(NamedTuple):
    model: str | None
    cores: int | None
    features: frozenset[str]


def _number(pattern: str, text: str, scale: float = 1.0) -> float | None:
    match = re.search(pattern, text)
    return float(match[1]) * scale if match else None


def parse_tegrastats(line: str) -> Health:
    zones = [float(value) for value in re.findall(r"\w@(-?\d+(?:\.\d+)?)C", line)]
    rails = {name: int(power) for name, power in re.findall(r"(\w+) (\d+)mW/", line)}
    total = next((names for names in _TOTAL_RAILS if rails.keys() >= set(names)), None)
    cores = re.search(r"CPU \[(.*?)\]", line)
    return Health(
        temperature_c=max((zone for zone in zones if zone > _OFFLINE_ZONE_C), default=None),
        power_w=sum(rails[name] for name in total) / 1000 if total else None,
        cpu_clock_mhz=max(map(float, re.findall(r"@(\d+)", cores[1] if cores else "")), default=None),
        gpu_load_percent=_number(r"GR3D_FREQ (\d+)%", line),
        # Without root, JetPack 5 prints a load of 0% and no clock.
        emc_load_percent=_number(r"EMC_FREQ (\d+)%@\d", line),
        emc_clock_mhz=_number(r"EMC_FREQ (?:\d+%)?@(\d+)", line),
    )


def parse_vcgencmd(replies: str) -> Health:
    """Any of the replies to measure_temp, `measure_clock arm` and get_throttled."""
    flags = re.search(r"throttled=(0x[0-9a-fA-F]+)", replies)

    def causes(shift: int) -> tuple[str, ...] | None:
        if not flags:
            return None
        return tuple(name for bit, name in enumerate(_THROTTLE_BITS, shift) if int(flags[1], 16) >> bit & 1)

    return Health(
        temperature_c=_number(r"temp=(-?\d+(?:\.\d+)?)", replies),
        cpu_clock_mhz=_number(r"frequency\(\d+\)=(\d+)", replies, 1e-6) or None,
        throttling=causes(0),
        past_throttling=causes(_THROTTLE_HISTORY_SHIFT),
    )


def parse_power_mode(text: str) -> str | None:
    """From `nvpmodel -q` or `jetson_clocks --show`."""
    match = re.search(r"NV Power Mode: *(\S.*)", text)
    return match[1].strip() if match else None


def parse_jetson_clocks(text: str) -> dict[str, tuple[float, float]]:
    """Each unit's present and highest clock, in MHz."""
    rows = re.findall(r"^(GPU|EMC) .*MaxFreq=(\d+) CurrentFreq=(\d+)", text, re.MULTILINE)
    return {unit: (int(present) / 1e6, int(highest) / 1e6) for unit, highest, present in rows}


def parse_l4t_release(text: str) -> str | None:
    match = re.search(r"R(\d+) \(release\), REVISION: ([\d.]+)", text)
    return f"{match[1]}.{match[2]}" if match else None


def parse_cpuinfo(text: str) -> Processor:
    rows = [
        (key.strip(), value.strip()) for key, _, value in (line.partition(":") for line in text.splitlines())
    ]
    fields = dict(rows)
    cores = sum(key == "processor" for key, _ in rows)
    return Processor(fields.get("Model"), cores or None, frozenset(fields.get("Features", "").split()))


def parse_axi_monitor(text: str) -> dict[str, dict[str, int]]:
    """A Pi's bus counts, by bus and column. They are transactions, whose size is not documented."""
    rows = [
        (name.strip(), cells.split()) for name, _, cells in (row.partition("|") for row in text.splitlines())
    ]
    columns = next((cells for name, cells in rows if name == "Bus"), [])
    return {
        name: {
            column: int(count[1]) * _SUFFIXES[count[2]]
            for column, cell in zip(columns, cells, strict=False)
            if (count := re.fullmatch(r"(\d+)([KMG]?)", cell))
        }
        for name, cells in rows
        if cells and name != "Bus"
    }
