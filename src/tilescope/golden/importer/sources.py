"""Finding and loading the ONNX model that a user names: a file, `hf:OWNER/REPO` or `example:NAME`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from tilescope.errors import InputError, SetupError
from tilescope.example_models import EXAMPLES
from tilescope.golden.importer.examples import BUILDERS
from tilescope.io.text import is_gzip
from tilescope.onnx_files import external_entries, external_files, external_tensors

MAX_MODEL_BYTES = 2**31 - 1
"""Protobuf cannot hold more in one message."""
_USUAL_HUB_FILES = ("onnx/model.onnx", "model.onnx")
_KINDS_OF_MODEL = "MODEL is an ONNX file, hf:OWNER/REPO or example:NAME."
_EXPORT = "Export the model to ONNX, or pass the torch.nn.Module to tilescope.Workbench with sample inputs."


@dataclass(frozen=True)
class Source:
    name: str
    """Safe to use in file names."""
    path: Path | None = None
    """None for the bundled example of this name."""


def locate(model: str) -> Source:
    kind, _, rest = model.strip().partition(":")
    if kind == "example":
        if rest not in EXAMPLES:
            raise InputError(f"There is no example named {rest!r}. Choose from: {', '.join(EXAMPLES)}.")
        return Source(rest)
    if kind == "hf":
        match = re.fullmatch(r"([\w.-]+/([\w.-]+))(?:[/:](.+))?", rest)
        if not match:
            raise InputError(f"{model!r} is not of the form hf:OWNER/REPO or hf:OWNER/REPO/FILE.onnx.")
        return Source(safe_name(match[2]), _from_hub(match[1], match[3]))
    path = Path(model).expanduser()
    if not path.is_file():
        problem = "is a folder, not a model" if path.is_dir() else "does not exist"
        raise InputError(f"{problem}. {_KINDS_OF_MODEL}", path=model)
    return Source(safe_name(path.stem), path.absolute())


def safe_name(text: str) -> str:
    """A name that a netlist, a CSV cell and a file system all take as it is."""
    name = re.sub(r"[^A-Za-z0-9_.]+", "_", text).strip("_.")[-120:]
    return name if name[:1].isalpha() else f"t_{name}"


def load(source: Source) -> tuple[Any, list[Path]]:
    """The model with all its weights, and the files that they came from."""
    if source.path is None:
        return BUILDERS[source.name](), []
    model = _parse(source.path)
    files = [source.path.parent / name for name in external_files(model)]
    for file in files:
        if not file.is_file():
            raise InputError(
                f"keeps its weights in {file.name}, which is missing. Put it beside the model.",
                path=source.path,
            )
    if sum(file.stat().st_size for file in [source.path, *files]) > MAX_MODEL_BYTES:
        raise InputError("is over 2 GiB with its weights. Export fewer layers.", path=source.path)
    for tensor in external_tensors(model):
        _read_external(tensor, source.path)
    return model, [source.path, *files]


def _parse(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise InputError("is over 2 GiB, more than an ONNX file can be. " + _EXPORT, path=path)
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


def _from_hub(repo: str, file: str | None) -> Path:
    """The cache answers first, so that a model once fetched needs no network."""
    import huggingface_hub as hub

    try:
        for name in [file] if file else _USUAL_HUB_FILES:
            cached = hub.try_to_load_from_cache(repo, name)
            if isinstance(cached, str) and _is_complete(Path(cached)):
                return Path(cached)
        file = _choose_file(repo, file, hub.list_repo_files(repo))
        print(f"Downloading {file} of {repo} from Hugging Face", flush=True)
        path = Path(hub.hf_hub_download(repo, file))
        for name in _absent_weights(path):
            hub.hf_hub_download(repo, (Path(file).parent / name).as_posix())
    except InputError:
        raise
    except Exception as error:  # The hub's client raises its own errors, its HTTP library's, and OSError.
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, ValueError):
            raise InputError(
                f"Hugging Face has no model {repo} that you may read. Check the name, or log in with "
                "`hf auth login` if it is private or gated."
            ) from None
        raise SetupError(
            f"{repo} is not in the Hugging Face cache and could not be downloaded ({type(error).__name__}). "
            "Check the network, or copy the ONNX file here and give its path."
        ) from None
    return path


def _is_complete(path: Path) -> bool:
    """A download may have ended between a model and its weights. A big file holds its own."""
    return path.stat().st_size > 2**24 or not _absent_weights(path)


def _absent_weights(path: Path) -> list[str]:
    return [name for name in external_files(_parse(path)) if not (path.parent / name).is_file()]


def _choose_file(repo: str, wanted: str | None, files: list[str]) -> str:
    models = [name for name in files if name.endswith(".onnx")]
    if not models:
        raise InputError(f"{repo} holds no ONNX file. {_EXPORT}")
    for name in [wanted] if wanted else [*_USUAL_HUB_FILES, *(models if len(models) == 1 else [])]:
        if name in models:
            return name
    problem = f"has no ONNX file {wanted}" if wanted else "holds several ONNX files"
    raise InputError(f"{repo} {problem}. Name one as hf:{repo}/FILE, from: {', '.join(models[:20])}.")
