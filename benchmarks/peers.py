"""The trackers that people use today, behind one interface: `init(frame, box)` and `update(frame) -> box`."""

import math
from pathlib import Path

import cv2
import numpy as np

from edgetrack_runtime.backends.onnx_cpu import onnxruntime
from edgetrack_runtime.geometry import Box

VITTRACK_FILE = "object_tracking_vittrack_2023sep.onnx"
# Score cells, window influence, penalty k, size rate.
_NANOTRACK = {
    "v1": (16, 0.462, 0.148, 0.390),
    "v2": (16, 0.490, 0.150, 0.385),
    "v3": (15, 0.455, 0.138, 0.348),
}


def nanotrack_files(checkpoints: Path, version: str) -> list[Path]:
    return [
        checkpoints / "upstream-onnx" / f"nanotrack{version}_{part}.onnx" for part in ("backbone", "head")
    ]


def open_session(graph: bytes) -> onnxruntime.InferenceSession:
    """One thread, and otherwise onnxruntime's defaults."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options)


class OpenCvTracker:
    """A lost tracker is scored on its last box."""

    def __init__(self, name: str, checkpoints: Path) -> None:
        self._name, self._checkpoints = name, checkpoints

    def _create(self) -> cv2.Tracker:
        if self._name == "Nano":
            nano = cv2.TrackerNano.Params()
            nano.backbone, nano.neckhead = map(str, nanotrack_files(self._checkpoints, "v2"))
            return cv2.TrackerNano.create(nano)
        if self._name == "Vit":
            vit = cv2.TrackerVit.Params()
            vit.net = str(self._checkpoints / VITTRACK_FILE)
            return cv2.TrackerVit.create(vit)
        return getattr(cv2, f"Tracker{self._name}").create()

    def init(self, frame: np.ndarray, box: Box) -> None:
        self._tracker, self._box = self._create(), box
        self._tracker.init(frame, [round(value) for value in box])

    def update(self, frame: np.ndarray) -> Box:
        try:
            found, box = self._tracker.update(frame)
        except cv2.error:  # raised when its box has left the frame
            return self._box
        if found and min(box[2:]) > 0:
            self._box = tuple(box)
        return self._box


def _square(frame: np.ndarray, left: int, top: int, side: int, size_px: int, fill: tuple) -> np.ndarray:
    """Cut, pad and resize, as research code does; as a float (1, 3, S, S) array."""
    height, width = frame.shape[:2]
    inside = frame[max(top, 0) : top + side, max(left, 0) : left + side]
    borders = [max(excess, 0) for excess in (-top, top + side - height, -left, left + side - width)]
    square = cv2.copyMakeBorder(inside, *borders, cv2.BORDER_CONSTANT, value=fill) if any(borders) else inside
    return cv2.resize(square, (size_px, size_px)).transpose(2, 0, 1)[None].astype(np.float32)


def _extent(size: np.ndarray) -> np.ndarray:
    return np.sqrt((size + size.mean(0)).prod(0))


class UpstreamNanoTrack:
    """The published ONNX graphs in a plain onnxruntime loop."""

    def __init__(self, version: str, checkpoints: Path) -> None:
        import onnx

        backbone_file, head_file = nanotrack_files(checkpoints, version)
        backbone = onnx.load(backbone_file)
        self.search_net = open_session(backbone.SerializeToString())
        # The file is fixed to the search size, though the template goes through the same layers.
        for tensor, side in (backbone.graph.input[0], 127), (backbone.graph.output[0], 8):
            for dimension in tensor.type.tensor_type.shape.dim[2:]:
                dimension.dim_value = side
        del backbone.graph.value_info[:]
        self.template_net = open_session(backbone.SerializeToString())
        self.head = open_session(head_file.read_bytes())
        cells, self._influence, self._penalty_k, self._size_rate = _NANOTRACK[version]
        axis = 16.0 * (np.arange(cells) - cells // 2)
        self._points = np.stack(np.meshgrid(axis, axis)).reshape(2, -1)
        self._window = np.outer(np.hanning(cells), np.hanning(cells)).ravel()

    def _crop(self, frame: np.ndarray, size_px: int) -> np.ndarray:
        side = round(float(_extent(self._size)) * size_px / 127)
        left, top = (math.floor(centre - (side + 1) / 2 + 0.5) for centre in self._centre)
        return _square(frame, left, top, side, size_px, self._fill)

    def encode(self, template: np.ndarray) -> None:
        self._kernel = self.template_net.run(None, {"input": template})[0]

    def infer(self, search: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scores, and boxes as rows of x, y, width, height."""
        features = self.search_net.run(None, {"input": search})[0]
        logits, edges = self.head.run(None, {"input1": self._kernel, "input2": features})
        near, far = edges.reshape(2, 2, -1)
        scores = 1 / (1 + np.exp(logits[0, 0] - logits[0, 1]).ravel())
        return scores, np.vstack([self._points + (far - near) / 2, near + far])

    def init(self, frame: np.ndarray, box: Box) -> None:
        self._size = np.array(box[2:])
        self._centre = np.array(box[:2]) + (self._size - 1) / 2
        self._fill = tuple(int(channel) for channel in frame.mean((0, 1)))
        self.encode(self._crop(frame, 127))

    def update(self, frame: np.ndarray) -> Box:
        scale = 127 / _extent(self._size)
        scores, boxes = self.infer(self._crop(frame, 255))
        ratios = np.stack([_extent(boxes[2:]) / 127, boxes[2] / boxes[3] * self._size[1] / self._size[0]])
        scores = scores * np.exp(self._penalty_k * (1 - np.maximum(ratios, 1 / ratios).prod(0)))
        best = np.argmax(scores * (1 - self._influence) + self._window * self._influence)
        rate, limits = scores[best] * self._size_rate, frame.shape[1::-1]
        self._centre = np.clip(self._centre + boxes[:2, best] / scale, 0, limits)
        self._size = np.clip(self._size * (1 - rate) + rate * boxes[2:, best] / scale, 10, limits)
        return (*(self._centre - self._size / 2), *self._size)


class UpstreamVitTrack:
    """The published ONNX graph in a plain onnxruntime loop."""

    _MEAN, _STD = (np.float32(row).reshape(3, 1, 1) for row in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    _WINDOW = np.outer(*[np.hanning(18)[1:-1]] * 2).ravel()
    _CELLS = np.stack(np.meshgrid(np.arange(16), np.arange(16))).reshape(2, -1)

    def __init__(self, checkpoints: Path) -> None:
        self._net = open_session((checkpoints / VITTRACK_FILE).read_bytes())

    def _normalise(self, bgr: np.ndarray) -> np.ndarray:
        return (bgr[:, ::-1] / 255 - self._MEAN) / self._STD

    def _crop(self, frame: np.ndarray, factor: float, size_px: int) -> np.ndarray:
        self._side = math.ceil(factor * math.sqrt(self._box[2:].prod()))
        left, top = (round(start) for start in self._box[:2] + self._box[2:] / 2 - self._side / 2)
        return _square(frame[:-1, :-1], left, top, self._side, size_px, (0, 0, 0))

    def encode(self, template: np.ndarray) -> None:
        self._template = self._normalise(template)

    def infer(self, search: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores, sizes, offsets = self._net.run(
            None, {"template": self._template, "search": self._normalise(search)}
        )
        return scores.ravel(), np.vstack(
            [16 * (self._CELLS + offsets.reshape(2, -1)) - 128, 256 * sizes.reshape(2, -1)]
        )

    def init(self, frame: np.ndarray, box: Box) -> None:
        self._box = np.array(box)
        self.encode(self._crop(frame, 2, 128))

    def update(self, frame: np.ndarray) -> Box:
        scores, boxes = self.infer(self._crop(frame, 4, 256))
        best = np.argmax(scores * self._WINDOW)
        if scores[best] >= 0.2:
            shift, size = boxes[:, best].reshape(2, 2) * self._side / 256
            corner, limits = (
                self._box[:2] + self._box[2:] / 2 + shift - size / 2,
                np.array(frame.shape[1::-1]),
            )
            low = np.clip(corner, 0, limits - 10)
            self._box = np.concatenate([low, np.maximum(np.clip(corner + size, 10, limits) - low, 10)])
        return tuple(self._box)
