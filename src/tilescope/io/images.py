"""Which files of a folder are pictures."""

from __future__ import annotations

from pathlib import Path

FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jfif"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "PPM": (".ppm", ".pgm"),
}
"""By Pillow's names. It knows more, but reads some of those by running another program."""
_SUFFIXES = {suffix for suffixes in FORMATS.values() for suffix in suffixes}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def find_images(path: Path) -> tuple[list[Path], list[Path]]:
    """The pictures at any depth of a folder, by name, and its other visible files. Or the one file."""
    if not path.is_dir():
        return [path], []
    images: list[Path] = []
    others: list[Path] = []
    for file in sorted(path.rglob("*")):
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts):
            (images if is_image(file) else others).append(file)
    return images, others
