"""Visual object trackers for Jetson Orin and Raspberry Pi."""

from typing import TYPE_CHECKING, Any

from edgetrack_profiles.errors import EdgetrackError

if TYPE_CHECKING:
    from edgetrack.tracker import MultiTracker, Result, Tracker

__all__ = ["EdgetrackError", "MultiTracker", "Result", "Tracker"]


def __getattr__(name: str) -> Any:
    # Loading numpy and OpenCV on first use keeps `edgetrack --help` quick.
    if name not in __all__:
        raise AttributeError(f"module 'edgetrack' has no attribute '{name}'")
    from edgetrack import tracker

    return getattr(tracker, name)
