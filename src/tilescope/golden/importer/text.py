"""Lines of text as a model's inputs, through its own tokenizer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tilescope.accuracy.task import Question
from tilescope.chips.formats import TILE
from tilescope.errors import InputError
from tilescope.golden.importer.checkpoints import task_of
from tilescope.golden.importer.companions import TOKENIZER, Companions
from tilescope.golden.importer.given import Given
from tilescope.golden.importer.inputs import USUAL_TOKENS, Declared, spell
from tilescope.golden.importer.text_files import read_lines
from tilescope.golden.ir.graph import Array
from tilescope.wording import count, some_of

IDS, DECODER_IDS = "input_ids", "decoder_input_ids"
_BY_TOKEN = (IDS, "attention_mask", "token_type_ids", "position_ids", DECODER_IDS, "decoder_attention_mask")
_BUNDLED = Path(__file__).with_name("sample_text.txt")
_SENTENCES_A_SEED = 7
_MOST_TOKENS_UNASKED = 512
_TASKS_WITH_PAIRS = ("text-classification", "question-answering")


@dataclass(frozen=True)
class _Encoder:
    """It turns a text into the arrays of one sample."""

    tokenizer: Any
    shapes: Mapping[str, tuple[int, ...]]
    declared: Sequence[Declared]
    pad_id: int
    decoder_start_id: int

    @property
    def length(self) -> int:
        return self.shapes[IDS][1]

    def sample(self, texts: Sequence[str], title: str) -> tuple[dict[str, Array], Question]:
        """`texts` are one text, or a pair."""
        encoding = encode(self.tokenizer, texts, self.length)
        ids = encoding.ids
        # A decoder beside an encoder is shown the same text, after its start token.
        shifted = [self.decoder_start_id, *ids[:-1]]
        values = {
            IDS: (ids, self.pad_id),
            "attention_mask": ([1] * len(ids), 0),
            "token_type_ids": (encoding.type_ids, 0),
            "position_ids": (range(self.length), 0),
            DECODER_IDS: (shifted, self.pad_id),
            "decoder_attention_mask": ([1] * len(ids), 0),
        }
        arrays = {}
        for item in self.declared:
            real, filler = values.get(item.name, ((), 0))
            array = arrays[item.name] = np.full(self.shapes[item.name], filler, item.dtype)
            if array.size:
                array[0, : len(real)] = real[: array.shape[1]]
        answered = arrays.get(DECODER_IDS, arrays[IDS])
        is_real = np.arange(answered.shape[1])[None] < len(ids)
        pieces = _pieces(texts, encoding)
        if DECODER_IDS in arrays:
            pieces = ["", *pieces[:-1]]
        return arrays, Question(title, answered, is_real, pieces[: answered.shape[1]])


def encode(tokenizer: Any, texts: Sequence[str], length: int | None) -> Any:
    """A tokenizer's file may ask for padding and cutting of its own, which would go unseen."""
    tokenizer.no_padding()
    if length is None:
        tokenizer.no_truncation()
    else:
        tokenizer.enable_truncation(length)
    return tokenizer.encode(*texts)


def _pieces(texts: Sequence[str], encoding: Any) -> list[str]:
    """The text as it was written, cut at the end of each token. A token that was added has its own name."""
    pieces, done = [], [0] * len(texts)
    for token, (_, end), is_added, which in zip(
        encoding.tokens, encoding.offsets, encoding.special_tokens_mask, encoding.sequence_ids, strict=True
    ):
        which = which or 0
        pieces.append(token if is_added else texts[which][done[which] : end])
        done[which] = max(done[which], end)
    return pieces


def _are_pairs(lines: Mapping[int, str], companions: Companions, path: Path) -> bool:
    """Whether each line holds two texts with a tab between them, for a model that may take two."""
    if task_of(companions.config) not in _TASKS_WITH_PAIRS or not any(
        "\t" in each for each in lines.values()
    ):
        return False
    if odd := [number for number, line in lines.items() if line.count("\t") != 1]:
        raise InputError(
            "is not two texts with a tab between them. For this model a tab makes a pair, so give every line "
            "one tab, or none.",
            path=path,
            line=odd[0],
        )
    return True


def from_text(
    path: Path, declared: Sequence[Declared], shapes: Mapping[str, Sequence[int]], companions: Companions
) -> Given:
    lines, warnings = read_lines(path)
    if obstacle := _obstacle(declared, shapes):
        raise InputError(f"Text (text=) cannot be used, since {obstacle}")
    if (tokenizer := companions.tokenizer()) is None:
        raise InputError(
            f"Text (text=) needs the model's tokenizer, and it has no {TOKENIZER}. Put that file beside the "
            "model, or give token ids with Inputs (inputs=)."
        )
    paired = _are_pairs(lines, companions, path)
    texts = {number: line.split("\t") if paired else [line] for number, line in lines.items()}
    sizes = {number: len(encode(tokenizer, each, None)) for number, each in texts.items()}
    if empty := [number for number, size in sizes.items() if not size]:
        raise InputError("gives no tokens. Take the line out.", path=path, line=empty[0])
    encoder, notes = _encoder(tokenizer, declared, shapes, companions, max(sizes.values()), paired)
    length, samples = encoder.length, list(texts.values())
    tokens = sum(min(size, length) for size in sizes.values())
    notes.append(
        f"Inputs are from {path.name}: {count(len(lines), 'line')} of text, {count(tokens, 'token')} in all. "
        f"Each is a sample, padded to {length:,} tokens. Padding is left out of the scores."
    )
    if paired:
        notes.append("Each line is given to the model as a pair of texts, split at its tab.")
    cut = [f"line {number} ({size:,} tokens)" for number, size in sizes.items() if size > length]
    remedy = "Split them"
    if isinstance(_axes(declared)[1], str) and length < _most_tokens(companions):
        remedy += f", or ask for more with Shapes (shapes=): {IDS}=1xN"
    if cut:
        warnings.append(f"Lines of {path.name} were cut to {length:,} tokens: {some_of(cut)}. {remedy}.")
    sees_all = "attention_mask" not in encoder.shapes and not companions.is_causal
    if sees_all and min(sizes.values()) < length:
        warnings.append("The model takes no attention_mask, so its answers may depend on the padding.")
    return Given(
        len(samples), lambda at: encoder.sample(samples[at], " | ".join(samples[at])), notes, warnings
    )


def bundled(seed: int) -> str:
    """The bundled text, from a sentence that the seed chooses."""
    sentences = _BUNDLED.read_text(encoding="utf-8").splitlines()
    first = seed * _SENTENCES_A_SEED % len(sentences)
    return " ".join(sentences[first:] + sentences[:first])


def from_bundled_text(
    declared: Sequence[Declared], shapes: Mapping[str, Sequence[int]], companions: Companions, seed: int
) -> Given | None:
    """One sample that fills the model's length. None if the model cannot take text."""
    if _obstacle(declared, shapes):
        return None
    try:
        if (tokenizer := companions.tokenizer()) is None:
            return None
        encoder, notes = _encoder(tokenizer, declared, shapes, companions, 0)
    except InputError:  # Nobody asked for text, and the note of seeded inputs says what is used.
        return None
    sample = encoder.sample([bundled(seed)], "The bundled text")
    notes.append(
        f"The input is {count(len(sample[1].pieces), 'token')} of a bundled English text (seed {seed}). "
        "Give your own with Text (text=)."
    )
    return Given(1, lambda _: sample, notes)


def _axes(declared: Sequence[Declared]) -> Sequence[int | str]:
    return next(item.axes or ("", "") for item in declared if item.name == IDS)


def _empty_cache(item: Declared) -> tuple[int, ...] | None:
    """The shape of an input that holds the keys or values of earlier tokens, when there are none."""
    sizes = [
        axis if isinstance(axis, int) else 0 if "past" in axis else 1 if "batch" in axis else None
        for axis in item.axes or ()
    ]
    return tuple(size or 0 for size in sizes) if 0 in sizes and None not in sizes else None


def _obstacle(declared: Sequence[Declared], shapes: Mapping[str, Sequence[int]]) -> str:
    """Why the model takes no text, and what to do. Empty if it takes text."""
    arrays = "Give arrays with Inputs (inputs=)."
    if IDS not in [item.name for item in declared]:
        names = some_of([item.name for item in declared])
        return f"the model has no {IDS}. Its inputs are {names}. Leave the text out. {arrays}"
    for item in declared:
        shape = shapes.get(item.name) or item.axes or ("", "")
        if item.name not in _BY_TOKEN:
            if item.name in shapes or not _empty_cache(item):
                return f"text gives no values for the model's input {item.name}. {arrays}"
        elif len(shape) != 2 or (isinstance(shape[0], int) and shape[0] != 1):
            remedy = "Ask for a batch of 1 in Shapes (shapes=)." if item.name in shapes else arrays
            return f"each line is run on its own, and {item.name} is {spell(shape)}. {remedy}"
    return ""


def _most_tokens(companions: Companions) -> int:
    config = companions.config
    limits = [config.get("max_position_embeddings"), config.get("n_positions")]
    limits.append(companions.settings("tokenizer_config.json").get("model_max_length"))
    return min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=2**31)


def _encoder(
    tokenizer: Any,
    declared: Sequence[Declared],
    shapes: Mapping[str, Sequence[int]],
    companions: Companions,
    longest: int,
    paired: bool = False,
) -> tuple[_Encoder, list[str]]:
    """The length follows the text only if it must, so that runs on different texts are placed alike."""
    axes = {item.name: shapes.get(item.name) or item.axes or ("", "") for item in declared}
    fixed = {name: axes[name][1] for name in _BY_TOKEN if name in axes and isinstance(axes[name][1], int)}
    notes = []
    if (length := next((int(size) for name, size in fixed.items() if "decoder" not in name), None)) is None:
        wanted = max(USUAL_TOKENS, -(-longest // TILE) * TILE)
        length = min(wanted, _MOST_TOKENS_UNASKED, _most_tokens(companions))
        notes.append(
            f"The model is compiled for {length} tokens. Choose another length with Shapes (shapes=)."
        )
    if length <= tokenizer.num_special_tokens_to_add(paired):
        raise InputError(
            f"{count(length, 'token')} leave no room for text. Ask for more in Shapes (shapes=)."
        )
    of_decoder = next((int(size) for name, size in fixed.items() if "decoder" in name), length)
    sizes = {
        item.name: _empty_cache(item) or (1, of_decoder if "decoder" in item.name else length)
        for item in declared
    }
    config = companions.config
    pad_id, start_id = (config.get(key) for key in ("pad_token_id", "decoder_start_token_id"))
    pad_id = pad_id if isinstance(pad_id, int) and pad_id >= 0 else 0
    return _Encoder(
        tokenizer, sizes, declared, pad_id, start_id if isinstance(start_id, int) else pad_id
    ), notes
