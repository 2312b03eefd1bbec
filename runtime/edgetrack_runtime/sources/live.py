"""Cameras and streams, read on their own thread so that the newest frame always wins."""

import threading
from collections.abc import Iterator
from time import perf_counter
from urllib.parse import urlsplit

import cv2

from edgetrack_profiles.errors import EdgetrackError
from edgetrack_runtime.sources.base import Frame, Source
from edgetrack_runtime.sources.files import frame_rate

TIMEOUT_S = 5.0


class LiveSource(Source):
    is_live = True

    def __init__(self, name: str, capture: cv2.VideoCapture) -> None:
        self.name, self.fps = name, frame_rate(capture)
        self._capture = capture
        self._newest: Frame | None = None
        self._failed = self._closed = False
        self._changed = threading.Condition()
        self._reader = threading.Thread(target=self._read, name="capture", daemon=True)
        self._reader.start()

    def __iter__(self) -> Iterator[Frame]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._newest or self._failed or self._closed, TIMEOUT_S)
                frame, self._newest = self._newest, None
            if self._closed:
                return
            if frame is None:
                raise EdgetrackError(f"No more frames are arriving from {self.name}.")
            yield frame

    def interrupt(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def close(self) -> None:
        self.interrupt()
        self._reader.join(1.0)

    def _read(self) -> None:
        index = 0
        # grab() waits for the frame; retrieve() is the work of decoding it.
        while not self._closed and self._capture.grab():
            captured_s = perf_counter()
            found, image = self._capture.retrieve()
            with self._changed:
                if found:
                    self._newest = Frame(image, index, captured_s, perf_counter() - captured_s)
                self._changed.notify_all()
            index += 1
        with self._changed:
            self._failed = True
            self._changed.notify_all()
        self._capture.release()


def open_camera(index: int) -> Source:
    capture = cv2.VideoCapture(index)
    if not capture.isOpened():
        raise EdgetrackError(f"Camera {index} is missing or in use. `ls /dev/video*` lists the cameras.")
    # Uncompressed formats cannot reach the full frame rate over USB 2.
    capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    return LiveSource(f"camera {index}", capture)


def open_stream(url: str) -> Source:
    parts = urlsplit(url)
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    timeout_ms = round(TIMEOUT_S * 1000)
    timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, timeout_ms, cv2.CAP_PROP_READ_TIMEOUT_MSEC, timeout_ms]
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, timeouts)
    if not capture.isOpened():
        raise EdgetrackError(f"Cannot open the stream {name}. Check its address and password.")
    return LiveSource(name, capture)
