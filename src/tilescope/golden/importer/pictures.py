"""Picture files as a model's input: resized, cropped and normalised as its own settings say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tilescope.accuracy.task import Question
from tilescope.errors import InputError
from tilescope.golden.importer.companions import Companions
from tilescope.golden.importer.given import Given
from tilescope.golden.importer.inputs import Declared, spell
from tilescope.golden.ir.graph import Array
from tilescope.io.images import FORMATS, find_images
from tilescope.wording import count, listing, some_of

_PROCESSOR = "preprocessor_config.json"
_FILTERS = {"nearest": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3}
"""Pillow's numbers."""
_IMAGENET_MEAN, _IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_UNCROPPED_FROM = 384
"""ConvNeXt's processor, which ResNet shares, squeezes a picture into a square from this size on."""

_Size = int | dict[str, int | None] | None


class _Processor(msgspec.Struct):
    """The fields of transformers' preprocessor_config.json that most vision models use."""

    size: _Size = None
    crop_size: _Size = None
    crop_pct: float | None = None
    do_center_crop: bool | None = None
    resample: int = _FILTERS["bilinear"]
    do_rescale: bool = True
    rescale_factor: float = 1 / 255
    do_normalize: bool = True
    image_mean: list[float] | float = msgspec.field(default_factory=lambda: _IMAGENET_MEAN)
    image_std: list[float] | float = msgspec.field(default_factory=lambda: _IMAGENET_STD)


class _Timm(msgspec.Struct):
    """`pretrained_cfg` in timm's config.json. Its defaults are the usual steps for ImageNet."""

    input_size: tuple[int, int, int] = (3, 224, 224)
    interpolation: str = "bilinear"
    crop_pct: float = 0.875
    mean: list[float] = msgspec.field(default_factory=lambda: _IMAGENET_MEAN)
    std: list[float] = msgspec.field(default_factory=lambda: _IMAGENET_STD)


@dataclass(frozen=True)
class _Steps:
    size: tuple[int, int]
    """Height and width, unless the model or the user asks for others."""
    kept_share: float | None
    """Of the shorter side, around the centre. None squeezes the whole picture into the size."""
    resample: int
    scale: float
    mean: list[float] | float
    std: list[float] | float
    rounds_margin: bool = False
    """An odd margin is halved to the nearest even number by torchvision, and downwards by transformers."""


def _sides(size: _Size) -> tuple[int, int] | None:
    if not isinstance(size, dict):
        return None if size is None else (size, size)
    height, width = (size.get(key) or size.get("shortest_edge") for key in ("height", "width"))
    return (height, width) if height and width else None


def _steps(companions: Companions) -> tuple[_Steps, str]:
    """And whose they are."""
    try:
        if settings := companions.settings(_PROCESSOR):
            return _from_processor(msgspec.convert(settings, _Processor)), f"as its {_PROCESSOR} says"
        settings = companions.config.get("pretrained_cfg") or {}
        timm = msgspec.convert(settings, _Timm)
    except msgspec.ValidationError as error:
        raise InputError(
            f"The model's image settings cannot be read ({error}). Give arrays with Inputs (inputs=)."
        ) from None
    resample = _FILTERS.get(timm.interpolation, _FILTERS["bicubic"])
    steps = _Steps(timm.input_size[1:], timm.crop_pct, resample, 1 / 255, timm.mean, timm.std, True)
    return steps, "as its config.json says" if settings else f"as for ImageNet, since it has no {_PROCESSOR}"


def _from_processor(found: _Processor) -> _Steps:
    size, crop, kept_share = _sides(found.size) or (224, 224), _sides(found.crop_size), None
    if crop and found.do_center_crop is not False:
        size, kept_share = crop, min(crop) / min(size)
    elif found.crop_pct and min(size) < _UNCROPPED_FROM:
        kept_share = found.crop_pct
    mean, std = (found.image_mean, found.image_std) if found.do_normalize else (0.0, 1.0)
    return _Steps(
        size, kept_share, found.resample, found.rescale_factor if found.do_rescale else 1, mean, std
    )


def _read(path: Path, channels: int) -> Any:
    """Upright, as a viewer shows it, and with 8 bits to a channel."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path, formats=list(FORMATS)) as stored:
            picture = ImageOps.exif_transpose(stored)
            if picture.mode.startswith("I"):  # Converting would clip 16 bits, not scale them.
                picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            return picture.convert("RGB" if channels == 3 else "L")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or f"it is not a whole {listing(FORMATS, 'or')} file"
        raise InputError(f"cannot be read as a picture: {reason}. Replace or remove it.", path=path) from None


def _fitted(picture: Any, steps: _Steps, height: int, width: int) -> Any:
    if steps.kept_share is None:
        return picture.resize((width, height), steps.resample)
    # The side with the least to spare decides the scale.
    by_width = width * picture.height >= height * picture.width
    side = int((width if by_width else height) / steps.kept_share + 1e-6)
    sizes = (side * each // (picture.width if by_width else picture.height) for each in picture.size)
    picture = picture.resize(tuple(sizes), steps.resample)
    margins = (picture.width - width) / 2, (picture.height - height) / 2
    left, top = (round(each) if steps.rounds_margin else int(each) for each in margins)
    return picture.crop((left, top, left + width, top + height))


def from_images(
    path: Path, declared: Sequence[Declared], shapes: Mapping[str, Sequence[int]], companions: Companions
) -> Given:
    if not (path.is_dir() or path.is_file()):
        raise InputError("does not exist. Images (images=) names a folder of pictures, or one.", path=path)
    files, others = find_images(path)
    if not files:
        raise InputError(f"holds no {listing(FORMATS, 'or')} files. Name a folder of pictures.", path=path)
    item, axes = declared[0], shapes.get(declared[0].name) or declared[0].axes or ()
    if len(declared) > 1 or len(axes) != 4 or item.dtype not in (np.float32, np.float16, np.uint8):
        taken = some_of([f"{each.name} ({spell(each.axes or ('',))})" for each in declared])
        raise InputError(
            f"Images (images=) needs a model whose one input is a picture, and this one takes {taken}. "
            "Give arrays with Inputs (inputs=)."
        )
    is_channels_last = axes[3] in (1, 3) and axes[1] not in (1, 3)
    steps, whose = _steps(companions)
    ordered = (axes[0], axes[3], axes[1], axes[2]) if is_channels_last else axes
    batch, channels, height, width = (
        axis if isinstance(axis, int) else usual
        for axis, usual in zip(ordered, (1, 3, *steps.size), strict=True)
    )
    if batch != 1 or channels not in (1, 3):
        raise InputError(
            f"Images (images=) runs each picture on its own, with 1 or 3 channels, but {item.name} is "
            f"{spell(axes)}. Give a batch of 1, or arrays with Inputs (inputs=)."
        )

    def load(index: int) -> tuple[dict[str, Array], Question]:
        file = files[index]
        pixels = np.asarray(_fitted(_read(file, channels), steps, height, width)).reshape(height, width, -1)
        if item.dtype.kind == "f":
            mean, std = (np.ravel(each)[:channels] for each in (steps.mean, steps.std))
            pixels = (pixels * steps.scale - mean) / std
        array = np.ascontiguousarray(pixels if is_channels_last else pixels.transpose(2, 0, 1), item.dtype)
        return {item.name: array[None]}, Question(str(file.relative_to(path) if path.is_dir() else file.name))

    for file in files[1:]:  # A bad file is better met now than after minutes of arithmetic.
        _read(file, channels)
    note = (
        f"Inputs are from {path.name}: {count(len(files), 'picture')}, each a sample. "
        f"They are made {height}x{width} for the model {whose}."
    )
    skipped = some_of([str(file.relative_to(path)) for file in others])
    warnings = [f"Files of {path.name} that are not pictures were left out: {skipped}."] if others else []
    return Given(len(files), load, [note], warnings)
