"""The files that come with a model and say what it takes: its config, tokenizer and image settings."""

from __future__ import annotations

import functools
import importlib.util
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilescope.errors import InputError
from tilescope.golden.importer.sources import Source
from tilescope.io.files import file_stamp
from tilescope.io.text import read_text
from tilescope.onnx_files import model_config

TOKENIZER = "tokenizer.json"
_OLDER_TOKENIZERS = ("vocab.txt", "vocab.json", "spiece.model", "tokenizer.model", "sentencepiece.bpe.model")
_MAX_BYTES = 2**26


@dataclass(frozen=True)
class Companions:
    folder: Path | None

    @classmethod
    def of(cls, source: Source) -> Companions:
        """An ONNX file may have a tokenizer beside it and no config."""
        return cls(source.folder or (source.path and source.path.parent))

    def settings(self, name: str) -> dict[str, Any]:
        """One of its JSON files. Empty if it has none of that name."""
        if self.folder is None or not (path := self.folder / name).is_file():
            return {}
        try:
            found = json.loads(read_text(path, max_bytes=_MAX_BYTES))
        except ValueError as error:
            raise InputError(f"is not JSON ({error}). Copy or download it again.", path=path) from None
        return found if isinstance(found, dict) else {}

    @property
    def config(self) -> dict[str, Any]:
        return model_config(self.folder) if self.folder else {}

    @property
    def is_causal(self) -> bool:
        """Whether its config says that it predicts each next token."""
        return bool(re.search("CausalLM|LMHead", str(self.config.get("architectures"))))

    def tokenizer(self) -> Any | None:
        """A `tokenizers.Tokenizer`. No code of the model's own is run to make it."""
        if self.folder is None:
            return None
        names = (TOKENIZER, *_OLDER_TOKENIZERS)
        path = next((self.folder / name for name in names if (self.folder / name).is_file()), None)
        return path and _load_tokenizer(path, file_stamp(path))


@functools.lru_cache(maxsize=1)
def _load_tokenizer(path: Path, _stamp: object) -> Any | None:
    try:
        if path.name == TOKENIZER:
            from tokenizers import Tokenizer

            return Tokenizer.from_file(str(path))
        if importlib.util.find_spec("transformers") is None:
            return None
        transformers = importlib.import_module("transformers")
        return transformers.AutoTokenizer.from_pretrained(
            path.parent, trust_remote_code=False
        ).backend_tokenizer
    except Exception as error:  # The tokenizers library raises plain Exception.
        reason = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"cannot be read as a tokenizer ({reason}). Put a whole {TOKENIZER} beside the model.", path=path
        ) from None
