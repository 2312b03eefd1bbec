"""The second stage's switches and constants, the same for every model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    learner: str = "ridge-closed-form"
    # The learner's share in ranking candidates, and in the confidence of the winner.
    fusion_share: float = 0.5
    learner_share: float = 0.6
    rival_discount: float = 0.2
    # Above this likeness no rival could win, so none is examined.
    clear_likeness: float = 0.7
    lesson_interval_frames: int = 5

    refine_boxes: bool = True
    gain: float = 1.0
    gain_power: float = 0.0
    grow: float = 0.4
    shrink: float = 1.0
    conf_size: float = 0
    window: float = 1.0
    learn_likeness: float = 0.55
    eager: bool = False
    # For models whose published loop does not smooth the size.
    size_rate: float = 0.6

    # Confidence needed to be tracking, to be anything but lost, and to lock on again far from home.
    sure: float = 0.55
    lost: float = 0.3
    found: float = 0.7
    # Frames under `lost` before the target counts as lost.
    patience_frames: int = 2
    redetect: bool = True

    refresh: bool = False
    refresh_distance: float = 0.5
