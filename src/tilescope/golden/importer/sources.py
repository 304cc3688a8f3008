"""Finding and loading the model that a user names: a path, `hf:OWNER/REPO` or `example:NAME`."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from tilescope.errors import InputError, SetupError, TilescopeError
from tilescope.example_models import EXAMPLES
from tilescope.golden.importer import checkpoints
from tilescope.golden.importer.examples import BUILDERS
from tilescope.golden.importer.hub import Listing, Repository, parse_name
from tilescope.io.text import is_gzip
from tilescope.onnx_files import (
    CONFIG,
    MAX_MODEL_BYTES,
    SMALL_WEIGHT_VALUES,
    companion_files,
    external_entries,
    external_files,
    external_tensors,
    lacks_weights,
    weight_files,
)

_USUAL_HUB_FILES = ("onnx/model.onnx", "model.onnx")
_KINDS_OF_MODEL = (
    "MODEL is an ONNX file, hf:OWNER/REPO, a checkpoint's folder, a config.json or example:NAME."
)
_EXPORT = (
    "Export it by giving the folder that holds it and its config.json, or pass the torch.nn.Module to "
    "tilescope.Workbench with sample inputs."
)
TOO_LARGE = "The model is over 2 GiB in float32, more than onnxruntime takes in one piece"
_ONLY_CONFIG = "The model was built from its config alone"
_offline_listings: dict[Repository, Listing] = {}
"""Kept for the life of the process, so that only its first compile waits for a Hub that is away."""


@dataclass(frozen=True)
class Source:
    name: str
    """Safe to use in file names."""
    path: Path | None = None
    """The ONNX file. None for the bundled example of this name."""
    folder: Path | None = None
    """Where the model's config.json is, with any tokenizer.json and preprocessor_config.json."""
    why_no_weights: str = ""
    """Why it was exported without them, if it was."""

    @property
    def config(self) -> dict[str, Any]:
        """Empty if there is none. An ONNX file needs none, so a damaged one is no error."""
        with contextlib.suppress(InputError):
            return checkpoints.read_config(self.folder / CONFIG) if self.folder else {}
        return {}

    @property
    def task(self) -> str:
        """Such as causal-lm, text-classification or embedding; "" if the config does not tell."""
        return checkpoints.task_of(self.config)


class _Use(NamedTuple):
    """What a checkpoint is wanted for."""

    decode: bool
    on_text: bool


def locate(model: str, *, decode: bool = False, on_text: bool = False) -> Source:
    """Download and export it if need be. With `decode`, the export is one step with a KV cache.

    With `on_text`, a checkpoint that would be exported without weights is refused before that takes minutes.
    """
    use = _Use(decode, on_text)
    kind, _, rest = model.strip().partition(":")
    if kind == "example":
        if rest not in EXAMPLES:
            raise InputError(f"There is no example named {rest!r}. Choose from: {', '.join(EXAMPLES)}.")
        return Source(rest)
    if kind == "hf":
        return _from_hub(*parse_name(rest), use)
    path = Path(model).expanduser().absolute()
    if (path / CONFIG).is_file():
        sizes = {file.name: file.stat().st_size for file in path.iterdir() if file.is_file()}
        if weight_files(sizes) or not any((path / name).is_file() for name in _USUAL_HUB_FILES):
            return _from_checkpoint(path / CONFIG, path.name, sizes, use)
        return _from_onnx(
            next(path / name for name in _USUAL_HUB_FILES if (path / name).is_file()), path.name
        )
    if not path.is_file():
        problem = "is a folder, not a model: it has no config.json" if path.is_dir() else "does not exist"
        raise InputError(f"{problem}. {_KINDS_OF_MODEL}{_as_repository(path)}", path=model)
    if path.suffix.lower() == ".json":
        return _from_checkpoint(path, path.parent.name if path.name == CONFIG else path.stem, {}, use)
    return _from_onnx(path, path.stem)


def _as_repository(path: Path) -> str:
    """Advice for a path that may be the name or the web address of a repository."""
    if address := re.search(r"(?:huggingface|hf)\.co/([\w.-]+/[\w.-]+)", str(path)):
        return f" Did you mean hf:{address[1]}?"
    if path.parent.exists() or not path.parents[1].exists() or path.suffix.lower() in (".onnx", ".json"):
        return ""
    return f" Did you mean hf:{path.parent.name}/{path.name}?"


def _from_onnx(path: Path, title: str) -> Source:
    folder = (
        path.parents[1] if path.parent.name == "onnx" and not path.with_name(CONFIG).exists() else path.parent
    )
    return Source(safe_name(title), path, folder if (folder / CONFIG).is_file() else None)


def _from_checkpoint(config_file: Path, title: str, sizes: Listing, use: _Use) -> Source:
    """`sizes` are those of the checkpoint's files, if its weights are wanted."""
    config = checkpoints.read_config(config_file)
    if use.decode and checkpoints.task_of(config) != "causal-lm":
        raise InputError(
            f"TILESCOPE_KV_CACHE asks for a decode step, but {title} is no causal language model. Unset it."
        )
    why_not = TOO_LARGE if checkpoints.is_too_large(config, sizes) else ""
    why_not = why_not if weight_files(sizes) else _ONLY_CONFIG
    if why_not and use.on_text:
        reason = "is too large to run" if why_not == TOO_LARGE else "has a config and no weights"
        raise InputError(
            f"Text (text=) cannot be used, since {title} {reason}. Leave the text out to have it placed."
        )
    folder = checkpoints.exported(config_file, title, with_weights=not why_not, decode=use.decode)
    return Source(safe_name(title.rpartition("/")[2]), folder / checkpoints.EXPORTED, folder, why_not)


def safe_name(text: str) -> str:
    """A name that a netlist, a CSV cell and a file system all take as it is."""
    name = re.sub(r"[^A-Za-z0-9_.]+", "_", text).strip("_.")[-120:]
    return name if name[:1].isalpha() else f"t_{name}"


def load(source: Source) -> tuple[Any, list[Path]]:
    """The model with its weights, and the files that they came from.

    In a model that has no weights, or too many, the large ones are left as references to external data.
    """
    if source.path is None:
        return BUILDERS[source.name](), []
    model = _parse(source.path)
    if lacks_weights(model):
        return model, [source.path]
    files = [source.path.parent / name for name in external_files(model)]
    for file in files:
        if not file.is_file():
            raise InputError(
                f"keeps its weights in {file.name}, which is missing. Put it beside the model.",
                path=source.path,
            )
    unread = set()
    if sum(file.stat().st_size for file in [source.path, *files]) > MAX_MODEL_BYTES:
        weights = model.graph.initializer
        unread = {tensor.name for tensor in weights if math.prod(tensor.dims) > SMALL_WEIGHT_VALUES}
    for tensor in external_tensors(model):
        if tensor.name not in unread:
            _read_external(tensor, source.path)
    return model, [source.path, *files]


def why_no_weights(source: Source, model: Any) -> str:
    """For a model as `load` gave it. It is "" if all its weights are there."""
    if lacks_weights(model):
        return source.why_no_weights or "The module's weights have no values"
    return TOO_LARGE if external_tensors(model) else ""


def _parse(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise InputError(
                "is over 2 GiB, more than an ONNX file can be. Save its weights as external data.", path=path
            )
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}). Check its permissions.", path=path) from None
    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except Exception:  # The class of a decoding error depends on how protobuf was built.
        model.Clear()
    if not (model.graph.output and model.opset_import) or _has_garbled_names(model.graph):
        raise InputError(_what_it_is(data), path=path)
    return model


def _has_garbled_names(graph: Any) -> bool:
    """Protobuf hands over a string that is not UTF-8 as bytes, without complaint."""
    names = [each.name for each in (*graph.input, *graph.output, *graph.initializer)]
    for node in graph.node:
        names += [node.name, node.op_type, node.domain, *node.input, *node.output]
        names += [attribute.name for attribute in node.attribute]
    return any(isinstance(name, bytes) for name in names)


def _what_it_is(data: bytes) -> str:
    if not data:
        return "is empty. Export or download the ONNX model again."
    if data.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the model. Run `git lfs pull`."
    if is_gzip(data):
        return "is compressed with gzip. Unpack the ONNX model first."
    if data.startswith((b"PK", b"\x80")) or data[8:10] == b'{"':
        return f"is an archive or a checkpoint of weights, not an ONNX model. {_EXPORT}"
    if data.startswith(b"\x08"):  # Field 1, the IR version, opens every ONNX file.
        return "is a truncated or damaged ONNX model. Export or download it again."
    return f"is not an ONNX model. {_KINDS_OF_MODEL}"


def _read_external(tensor: Any, path: Path) -> None:
    """onnx's own loader refuses links, and every file in a Hugging Face cache is one."""
    entries = external_entries(tensor)
    file = path.parent / entries["location"]
    try:
        offset, size = int(entries.get("offset", 0)), file.stat().st_size
        length = int(entries.get("length", size - offset))
        if not 0 <= length <= size - offset:
            raise InputError(f"ends before the weights of {tensor.name}. Copy or export it again.", path=file)
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(length)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot be read for {tensor.name} ({error}). Export it again.", path=file) from None
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


class _NotCached(Exception):
    """A file that the model needs is not on this machine."""


def _from_hub(repo: Repository, file: str | None, use: _Use) -> Source:
    """The cache answers first, so that a model once fetched needs no network."""

    def from_cache(names: list[str]) -> None:
        if not all(map(repo.cached, names)):
            raise _NotCached

    def offline(listing: Listing | None) -> Callable[[], Source] | None:
        with contextlib.suppress(_NotCached, InputError):
            return _gather(repo, file, listing, from_cache, use) if listing else None
        return None

    if finish := offline(repo.remembered_listing()) or offline(_offline_listings.get(repo)):
        return finish()
    listing = None
    try:
        finish = _gather(repo, file, listing := repo.fetch_listing(), repo.download, use)
    except TilescopeError as error:
        # If the Hub is at fault, another program may have downloaded enough of the model.
        is_the_hub = listing is None or isinstance(error, SetupError)
        if not (finish := offline(cached := repo.cached_listing()) if is_the_hub else None):
            raise
        _offline_listings[repo] = cached
    return finish()


def _gather(
    repo: Repository, file: str | None, listing: Listing, get: Callable[[list[str]], object], use: _Use
) -> Callable[[], Source]:
    """Have `get` bring every file that the model needs. What it returns does the rest, with no network."""

    def path_of(name: str) -> Path:
        if not (path := repo.cached(name)):
            raise InputError(f"{repo} changed while it was being downloaded. Try again.")
        return path

    is_checkpoint = CONFIG in listing and bool(weight_files(listing))
    has_usual = any(name in listing for name in _USUAL_HUB_FILES)
    has_one = sum(name.endswith(".onnx") for name in listing) == 1
    is_exported = is_checkpoint and not file and (use.decode or not (has_usual or has_one))
    if is_exported or (file == CONFIG and CONFIG in listing):
        get([CONFIG])
        sizes = {} if file else listing
        config = checkpoints.read_config(path_of(CONFIG))
        if sizes and not checkpoints.is_too_large(config, sizes):
            if not all(map(repo.cached, weight_files(listing))):
                checkpoints.require_exporter(config, repo.name)  # Before a long download, not after.
            get([*(name for name in companion_files(listing) if name != CONFIG), *weight_files(listing)])
        return lambda: _from_checkpoint(path_of(CONFIG), repo.name, sizes, use)
    name = _choose_file(repo, file, listing)
    get([name, *companion_files(listing)])
    path = path_of(name)
    has_data = any(each.startswith(name) and each != name for each in listing)
    if has_data or path.stat().st_size < 2**24:  # Otherwise it holds its own weights, and is slow to parse.
        get([(Path(name).parent / each).as_posix() for each in external_files(_parse(path))])
    folder = path_of(CONFIG).parent if CONFIG in listing else None
    return lambda: Source(safe_name(repo.name.rpartition("/")[2]), path, folder)


def _choose_file(repo: Repository, wanted: str | None, listing: Listing) -> str:
    models = [name for name in listing if name.endswith(".onnx")]
    if not models and wanted:
        raise InputError(f"{repo} has no ONNX file {wanted}. Give hf:{repo} to have the model exported.")
    if not models:
        remedy = f" To place it without them, give hf:{repo}/{CONFIG}." if CONFIG in listing else ""
        raise InputError(
            f"{repo} holds no ONNX file, and no config.json with safetensors or torch weights.{remedy}"
        )
    for name in [wanted] if wanted else [*_USUAL_HUB_FILES, *(models if len(models) == 1 else [])]:
        if name in models:
            return name
    problem = f"has no ONNX file {wanted}" if wanted else "holds several ONNX files"
    raise InputError(f"{repo} {problem}. Name one as hf:{repo}/FILE, from: {', '.join(models[:20])}.")
