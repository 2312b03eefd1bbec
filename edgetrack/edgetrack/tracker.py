"""The Python API."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from edgetrack.builtin import BUILTIN_BUNDLE
from edgetrack_runtime.backends import open_backend
from edgetrack_runtime.bundle import read_bundle
from edgetrack_runtime.track import Result, Track

__all__ = ["Result", "Tracker"]


class Tracker:
    """Follows one target through BGR uint8 frames.

    `bundle` is a file from `edgetrack export`, or None for the built-in model. `threads` and `backend`
    default to the bundle's board profile. `plain` runs the model's published loop and nothing more.
    """

    def __init__(
        self,
        bundle: str | PathLike[str] | None = None,
        threads: int | None = None,
        plain: bool = False,
        backend: str | None = None,
    ) -> None:
        loaded = read_bundle(BUILTIN_BUNDLE if bundle is None else Path(bundle))
        self._backend = open_backend(loaded, backend, threads)
        self._track = Track(loaded.manifest, self._backend.bind(), plain)

    def init(self, frame: np.ndarray, box: Sequence[float]) -> Result:
        """Start afresh on the target in `box`: x, y, width, height, in zero-based pixels."""
        return self._track.init(frame, box)

    def update(self, frame: np.ndarray) -> Result:
        """Find the target in the next frame."""
        return self._track.update(frame)

    def close(self) -> None:
        self._backend.close()

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
