"""What `export --calibrate` tried, as stored in a bundle and shown in reports."""

from typing import Literal

from msgspec import Struct


class Trial(Struct, frozen=True, kw_only=True):
    """One graph. Costs are a frame's mean, with any second look at the full grid included."""

    name: str
    # Search tokens that reach the last block; None for a convolutional network.
    tokens: int | None
    macs: int
    ddr_bytes: int
    time_ms: float
    # AUC points lost against the exact graph on the footage used for choosing, and their standard error.
    drop: float
    drop_error: float
    # The same on the footage held back; None if the trial never got that far.
    confirmed_drop: float | None = None
    verdict: Literal["exact", "chosen", "passed", "rejected"]


class Calibration(Struct, frozen=True, kw_only=True):
    footage: Literal["labelled", "unlabelled", "generated"]
    segments: int
    frames: int
    max_drop: float
    # Measured on the workstation, or modelled from the board's profile.
    time_method: Literal["measured", "modelled"]
    trials: tuple[Trial, ...]
    conclusion: str
    # A JPEG of a full search crop, dimmed where the chosen graph keeps no token.
    picture: bytes | None = None
