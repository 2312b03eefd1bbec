"""Still images with boxes: a `boxes.json` beside the images, or a COCO annotation file."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from edgetrack_profiles.errors import EdgetrackError
from edgetrack_runtime.geometry import Box


@dataclass(frozen=True)
class Still:
    path: Path
    boxes: list[Box]


class _Entry(msgspec.Struct, array_like=True):
    """x, y, w, h; anything after them, such as a class name, is ignored."""

    x: float
    y: float
    width: float
    height: float


class _CocoImage(msgspec.Struct):
    id: int | str
    file_name: str


class _CocoAnnotation(msgspec.Struct):
    image_id: int | str
    bbox: Box
    iscrowd: int | bool = 0


class _Coco(msgspec.Struct):
    images: list[_CocoImage]
    annotations: list[_CocoAnnotation]


def find_stills(root: Path) -> list[Still]:
    """`root` is a COCO file, or a folder with `boxes.json` files at any depth."""
    files = [root] if root.suffix.lower() == ".json" else sorted(root.rglob("boxes.json"))
    stills = []
    for path in files:
        try:
            text = path.read_text(encoding="utf-8-sig")
            stills += _read_ours(path, text) if path.name == "boxes.json" else _read_coco(path, text)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise EdgetrackError(f"{path} is not a valid annotation file: {error}") from error
    return stills


def _read_ours(path: Path, text: str) -> list[Still]:
    return [
        Still(path.parent / name, [msgspec.structs.astuple(entry) for entry in entries])
        for name, entries in msgspec.json.decode(text, type=dict[str, list[_Entry]]).items()
    ]


def _read_coco(path: Path, text: str) -> list[Still]:
    coco = msgspec.json.decode(text, type=_Coco)
    boxes: dict[int | str, list[Box]] = {}
    for annotation in coco.annotations:
        if not annotation.iscrowd:
            boxes.setdefault(annotation.image_id, []).append(annotation.bbox)
    # COCO itself keeps annotations/instances_train2017.json apart from train2017/.
    split = path.stem.rpartition("_")[2]
    folders = [path.parent, path.parent / "images", path.parent.parent / split, path.parent.parent / "images"]
    images = [image for image in coco.images if image.id in boxes]
    folder = next((place for place in folders if images and (place / images[0].file_name).is_file()), None)
    if folder is None:
        raise EdgetrackError(f"The images of {path} are in none of: {', '.join(map(str, folders))}.")
    return [Still(folder / image.file_name, boxes[image.id]) for image in images]
