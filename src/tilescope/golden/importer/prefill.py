"""Text as the inputs of a decode step: a line's last token is the new one, and the rest fill the cache."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from tilescope.accuracy.task import Question
from tilescope.errors import InputError
from tilescope.golden.importer import sources, text
from tilescope.golden.importer.companions import TOKENIZER, Companions
from tilescope.golden.importer.decoding import KNOB, is_cache
from tilescope.golden.importer.given import Given
from tilescope.golden.importer.inputs import Declared
from tilescope.golden.importer.runtime import explained, open_session
from tilescope.golden.importer.text_files import read_lines
from tilescope.golden.ir.graph import Array
from tilescope.wording import count, some_of

_MASK, _POSITIONS = "attention_mask", "position_ids"


class Prefill:
    """The keys and values of a prompt, from the step's own model run in float32 with an empty cache."""

    def __init__(self, source: sources.Source, declared: Sequence[Declared]) -> None:
        self._source, self._declared = source, declared
        self._caches = [item for item in declared if is_cache(item.name)]
        self._keys_and_values = lru_cache(1)(self._run)

    def given(
        self, path: str | None, shapes: Mapping[str, Sequence[int]], companions: Companions, seed: int
    ) -> Given | None:
        """A sample for each line of `path`, or else one of the bundled text. None if seeded ones must do."""
        names = {item.name for item in self._declared if not is_cache(item.name)}
        tokenizer = companions.tokenizer()
        if tokenizer is None or names != {text.IDS, _MASK, _POSITIONS} or tuple(shapes[text.IDS]) != (1, 1):
            if path:
                raise InputError(
                    f"Under {KNOB}, Text (text=) needs a {TOKENIZER}, {text.IDS} of 1x1, and no other inputs "
                    f"but the cache, {_MASK} and {_POSITIONS}. Give arrays with Inputs (inputs=)."
                )
            return None
        lines, warnings = read_lines(Path(path)) if path else ({0: text.bundled(seed)}, [])
        length = shapes[_MASK][1] - 1
        tokens = {number: text.encode(tokenizer, [line], None).ids for number, line in lines.items()}
        if empty := [number for number, ids in tokens.items() if not ids]:
            raise InputError("gives no tokens. Take the line out.", path=path, line=empty[0])
        prompts = [ids[: length + 1] for ids in tokens.values()]

        def load(index: int) -> tuple[dict[str, Array], Question]:
            ids = prompts[index]
            arrays = self._step(ids, shapes)
            title, last = tokenizer.decode(ids), tokenizer.decode(ids[-1:], skip_special_tokens=False)
            return arrays, Question(title, arrays[text.IDS], np.ones((1, 1), bool), [last])

        origin = f"{Path(path).name}, {count(len(lines), 'line')}" if path else "a bundled English text"
        note = (
            f"Inputs are from {origin}. The last token of each is decoded. Those before it are in the KV "
            "cache as float32 gives them, and the rest of the cache is masked."
        )
        cut = [f"line {number}" for number, ids in tokens.items() if path and len(ids) > length + 1]
        if cut:
            warnings.append(f"Lines were cut to the KV cache and one token: {some_of(cut)}. Raise {KNOB}.")
        return Given(len(prompts), load, [note], warnings)

    def _step(self, ids: Sequence[int], shapes: Mapping[str, Sequence[int]]) -> dict[str, Array]:
        arrays = {item.name: np.zeros(shapes[item.name], item.dtype) for item in self._declared}
        earlier = len(ids) - 1
        arrays[text.IDS][:], arrays[_POSITIONS][:] = ids[-1], earlier
        arrays[_MASK][0, :earlier] = arrays[_MASK][0, -1] = 1
        if earlier:
            for item, held in zip(self._caches, self._keys_and_values(tuple(ids[:-1])), strict=True):
                arrays[item.name][:, :, :earlier] = held
        return arrays

    def _run(self, ids: tuple[int, ...]) -> list[Array]:
        values = {text.IDS: [ids], _MASK: [[1] * len(ids)], _POSITIONS: [range(len(ids))]}
        feed = {
            item.name: np.array(values[item.name], item.dtype)
            for item in self._declared
            if item.name in values
        }
        for item in self._caches:
            assert item.axes
            feed[item.name] = np.zeros((1, int(item.axes[1]), 0, int(item.axes[3])), item.dtype)
        with explained("The KV cache could not be filled", "Give arrays with Inputs (inputs=)."):
            return list(self._session.run(None, feed))

    @cached_property
    def _session(self) -> Any:
        """Its outputs are the caches, once the new tokens have been joined to them."""
        model = sources.load(self._source)[0]
        joined = {node.input[0]: node.output[0] for node in model.graph.node if node.op_type == "Concat"}
        if not all(item.name in joined for item in self._caches):
            raise InputError(
                "The model does not join new keys to its KV cache with Concat, so text cannot fill that. "
                "Give arrays with Inputs (inputs=)."
            )
        del model.graph.output[:]
        model.graph.output.extend(
            helper.make_empty_tensor_value_info(joined[item.name]) for item in self._caches
        )
        return open_session(model)
