"""The frame loop."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from edgetrack_profiles.runlog import FrameRecord
from edgetrack_runtime.geometry import Box
from edgetrack_runtime.records import Recorder
from edgetrack_runtime.sources.base import Frame, Source
from edgetrack_runtime.targets import Targets

Sink = Callable[[Frame, list[FrameRecord]], None]


def track_frames(
    source: Source, targets: Targets, first_boxes: Sequence[Box], recorder: Recorder, stop: threading.Event
) -> Iterator[tuple[Frame, list[FrameRecord]]]:
    """Each frame with its records, until the source ends or `stop` is set."""
    for position, frame in enumerate(source):
        if position == 0:
            results = dict(targets.add(frame.image, box) for box in first_boxes)
        else:
            results = targets.update(frame.image)
        yield frame, recorder.records(frame, results)
        if stop.is_set():
            return


@contextmanager
def stopping_on_signals(source: Source) -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM end the loop between frames, so that its files can be finished."""
    stop = threading.Event()

    def request_stop(*_: object) -> None:
        stop.set()
        source.interrupt()

    previous = {number: signal.signal(number, request_stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
