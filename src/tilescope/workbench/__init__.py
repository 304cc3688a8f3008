"""The state that every view shares, and how it is made from models, files and bundles."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tilescope import torch_export
from tilescope.knobs import Settings, combine
from tilescope.model.report import Report
from tilescope.runs import Request, Run, Store, toolchains
from tilescope.runs.target import CommandTarget
from tilescope.workbench.library import Library

__all__ = ["Workbench"]


class Workbench(Library):
    """Set knobs, run, and look at the result. Views of one workbench stay in step with it and each other.

    Args:
        model: An ONNX file, `hf:OWNER/REPO`, a checkpoint's folder, a `config.json`, `example:NAME`, or a
            `torch.nn.Module` with sample `inputs`.
        command: In place of a model, a command line or its words, to run a real toolchain.
        knobs: Laid over the toolchain's preset.
        inputs: The model's inputs, as an `.npz` file or arrays by name. A first axis may hold samples.
        text: In their place, a file with a sample of text on each line, or a list of lines.
        images: Or a folder of pictures, or a list of their files or of Pillow images.
        home: The folder of the run store. See `Store`.
        params: `shapes`, `min_pcc` and `timeout_s`, and for a command `toolchain`, `python` and `cwd`.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        command: str | Sequence[str] | None = None,
        knobs: Mapping[str, Any] | None = None,
        inputs: Any = None,
        text: str | os.PathLike[str] | Iterable[str] | None = None,
        images: str | os.PathLike[str] | Iterable[Any] | None = None,
        home: str | os.PathLike[str] | None = None,
        **params: Any,
    ) -> None:
        store = Store(home)
        if torch_export.is_module(model):
            model, inputs = torch_export.export_module(model, inputs, store.new_folder("models"))
        params.update({name: os.fspath(params[name]) for name in ("python", "cwd") if params.get(name)})
        if command is not None:
            params["target"] = command if isinstance(command, str) else shlex.join(map(str, command))
            given: dict[str, Any] = {name: params.get(name) for name in ("toolchain", "python", "cwd")}
            asked = Request.of(CommandTarget.parse(params["target"]), knobs=Settings(knobs or {}), **given)
            params["toolchain"] = toolchains.choose(asked).name
        elif model is not None:
            params["target"] = os.fspath(model)
        super().__init__(store, **params)
        self.use_inputs(inputs, text=text, images=images)
        self.knobs = combine(self.preset, knobs or {}, self.catalogues)

    def __repr__(self) -> str:
        return f"<Workbench: {self.target}>"

    @classmethod
    def showing(cls, subject: Workbench | Run | Report | str | os.PathLike[str] | None) -> Workbench:
        """A new workbench with `subject` on show. A workbench is returned as it is."""
        bench = subject if isinstance(subject, Workbench) else cls()
        if isinstance(subject, Run):
            bench.take_up(subject)
        elif isinstance(subject, Report):
            bench.show_report(subject)
        elif isinstance(subject, str | os.PathLike):
            bench.open(subject)
        return bench
