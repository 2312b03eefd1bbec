"""Finding ONNX tensors that point at other files, from the wire format: a board has no `onnx` package."""

from collections.abc import Iterator

# For each message of onnx.proto that can lead to a tensor: the fields that do, by number.
_ROUTES = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
    "tensor": {},
}
_EXTERNAL_DATA, _DATA_LOCATION = 13, 14
_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def uses_external_data(graph: bytes) -> bool:
    """Raises ValueError if the bytes are not a protocol buffer."""
    pending = [("model", memoryview(graph))]
    while pending:
        kind, message = pending.pop()
        for number, value in _fields(message):
            if kind == "tensor" and number in (_EXTERNAL_DATA, _DATA_LOCATION) and value != 0:
                return True
            if number in _ROUTES[kind] and isinstance(value, memoryview):
                pending.append((_ROUTES[kind][number], value))
    return False


def _fields(message: memoryview) -> Iterator[tuple[int, int | memoryview]]:
    place = 0
    while place < len(message):
        tag, place = _varint(message, place)
        wire_type = tag & 7
        # The engines would cut a longer tag short, and so read another field than we do.
        if tag >> 32 or wire_type not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise ValueError("a graph is not ONNX")
        value, place = (
            (_FIXED_BYTES[wire_type], place) if wire_type in _FIXED_BYTES else _varint(message, place)
        )
        if wire_type == _VARINT:
            yield tag >> 3, value
        else:
            yield tag >> 3, message[place : place + value]
            place += value


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """The value, and the place after it."""
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise ValueError("a graph is not ONNX")
