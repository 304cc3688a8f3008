"""What to run, and under which knobs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import param

from tilescope.errors import InputError, SetupError
from tilescope.knobs import Catalogue, Settings, combine, full_name, inherited
from tilescope.knobs.override_rules import fields_of
from tilescope.knobs.overrides import KNOB as OVERRIDES
from tilescope.knobs.overrides import OpOverrides
from tilescope.runs import Request, Run, Store, Toolchain, toolchains, trust
from tilescope.runs.request import DEFAULT_MIN_PCC, INPUT_FIELDS
from tilescope.workbench.display import Display

OPTIONS = ("shapes", *INPUT_FIELDS, "min_pcc", "timeout_s", "python", "cwd")


class Sidebar(Display):
    toolchain = param.String()
    target = param.String(doc="The model or the command line, whichever the toolchain takes.")
    knobs = param.ClassSelector(class_=Settings, default=Settings(), doc="The preset's knobs and yours.")
    shapes = param.Dict({})
    inputs = param.String(None, allow_None=True)
    text = param.String(None, allow_None=True)
    images = param.String(None, allow_None=True)
    min_pcc = param.Number(DEFAULT_MIN_PCC, bounds=(-1, 1))
    timeout_s = param.Number(None, allow_None=True)
    python = param.String(None, allow_None=True)
    cwd = param.String(None, allow_None=True)
    run_on_change = param.Boolean(
        False, doc="Compile whenever a knob changes, superseding a running compile."
    )

    set_aside = param.Parameter(None, doc="The settings that `adopt_with_undo` replaced, by parameter.")

    def __init__(self, store: Store, **params: Any) -> None:
        first = toolchains.for_models()
        super().__init__(store, **{"toolchain": first.name, "target": first.example_target, **params})
        self._kept: dict[str, tuple[str, Settings]] = {}
        self.unapproved: dict[str, Request] = {}
        """By toolchain, someone else's request that was adopted and has yet to be agreed to."""
        self._quiet = False

    @property
    def capabilities(self) -> Toolchain:
        """The toolchain in use, to ask what it can do."""
        return toolchains.get(self.toolchain)

    # Knobs

    @property
    def preset(self) -> Settings:
        return self.capabilities.preset

    @property
    def catalogues(self) -> Sequence[Catalogue]:
        return self.capabilities.catalogues(self.interpreter)

    @property
    def interpreter(self) -> str | None:
        """Whose install the knobs describe. Asking may start it, so someone else's command has no say."""
        if self.capabilities.runs_user_code and self.toolchain not in self.unapproved:
            with contextlib.suppress(InputError):
                target = self.capabilities.takes.parse(self.target)
                return Request.of(target, python=self.python, cwd=self.cwd).interpreter
        return self.python or None

    @property
    def inherited(self) -> Settings:
        """Knobs set in the shell that started Tilescope. Only user code sees them."""
        return inherited(os.environ, self.catalogues) if self.capabilities.runs_user_code else Settings()

    def set(self, changes: Mapping[str, Any] | None = None, /, **knobs: Any) -> None:
        """Keep `changes` and `knobs` for all later runs. None unsets a knob, and False switches it off."""
        with self.lock:
            self.knobs = combine(self.knobs, {**(changes or {}), **knobs}, self.catalogues)

    def override(self, pattern: str, *settings: str, **fields: Any) -> None:
        """Override the ops that a pattern matches, by name or by module, for all later runs.

        Args:
            pattern: Such as `*.mlp.*`, `model.layers.3` or `matmul_14`. `*` is the rest.
            settings: The format of the weights, or a fidelity.
            fields: `out_format`, `weight_format`, `fidelity`, `fp32_dest`, `grid` or `epoch_break`.
                None takes one back.
        """
        if not self.capabilities.takes_overrides:
            raise InputError(f"{self.capabilities.title} takes no overrides. Use a workbench of a model.")
        if not (settings or fields):
            raise InputError(f'Say what to set, as in override("{pattern}", "Bfp8_b").')
        with self.lock:
            earlier = OpOverrides.parse(self.knobs.get(OVERRIDES))
            text = earlier.with_fields(pattern, fields_of(settings) | fields).text()
            if text:
                self.set({OVERRIDES: text})
            else:
                self.reset(OVERRIDES)

    def reset(self, *names: str) -> None:
        """Put the knobs of these `names`, or all of them, back to the preset."""
        given = {full_name(name, self.catalogues) for name in names}
        kept = {name: value for name, value in self.knobs.items() if names and name not in given}
        self.knobs = combine(self.preset, kept, self.catalogues)

    def use_inputs(self, inputs: Any = None, *, text: Any = None, images: Any = None) -> None:
        """Give the model `inputs`, `text` or `images`, as the constructor takes them, or else none."""
        if isinstance(inputs, Mapping):
            inputs = self.store.keep_arrays(inputs)
        if not isinstance(text, str | os.PathLike | None):
            text = self.store.keep_lines(text)
        if not isinstance(images, str | os.PathLike | None):
            images = self.store.keep_pictures(images)
        paths = (os.fspath(path) if path else None for path in (inputs, text, images))
        self.param.update(dict(zip(INPUT_FIELDS, paths, strict=True)))

    def use(self, toolchain: str) -> None:
        """Change toolchain. Each keeps its own target and knobs."""
        fresh = toolchains.get(toolchain).example_target, toolchains.get(toolchain).preset
        with self.without_running():
            self._kept = self.targets()
            target, knobs = self._kept.get(toolchain, fresh)
            self.param.update(toolchain=toolchain, target=target, knobs=knobs)

    def targets(self) -> dict[str, tuple[str, Settings]]:
        """The target and knobs of each toolchain that has been used."""
        return {**self._kept, self.toolchain: (self.target, self.knobs)}

    def keep_targets(self, targets: Mapping[str, tuple[str, Settings]]) -> None:
        with self.without_running():
            self._kept = {**self.targets(), **targets}
            self.target, self.knobs = self._kept[self.toolchain]

    def request(self, changes: Mapping[str, Any] | None = None) -> Request:
        """What a run would be asked now, with some knobs changed."""
        if concerns := self.concerns:
            listed = "".join(f"\n  {line}" for line in concerns)
            raise InputError(
                f"This comes from someone else's run:{listed}\nApprove it first: `bench.approve()`."
            )
        return self._request(changes or {})

    def _request(self, changes: Mapping[str, Any]) -> Request:
        return Request.of(
            self.capabilities.takes.parse(self.target),
            toolchain=self.toolchain,
            knobs=combine(self.knobs, changes, self.catalogues),
            **{name: getattr(self, name) for name in OPTIONS},
        )

    @contextlib.contextmanager
    def without_running(self) -> Iterator[None]:
        """Knobs changed in this block start no run, even under `run_on_change`."""
        with self.lock:
            was_quiet, self._quiet = self._quiet, True
            try:
                yield
            finally:
                self._quiet = was_quiet

    @param.depends("toolchain", "target", "knobs", *OPTIONS, watch=True)
    def _forget_error(self) -> None:
        """An error was about the settings as they were."""
        self.error = ""

    def has_target_of(self, request: Request) -> bool:
        """Whether the two name the same model or command, however it is spelt."""
        try:
            ours = Request.of(self.capabilities.takes.parse(self.target), cwd=self.cwd)
        except InputError:
            return False
        return ours.with_full_paths().target == request.with_full_paths().target

    def differs_from(self, run: Run) -> bool:
        """Whether `adopt` would change anything."""
        theirs = trust.request_of(run, self.store)
        try:
            ours = self._request({})
        except (InputError, SetupError):
            return True
        return _comparable(ours) != _comparable(theirs)

    # Someone else's run

    def adopt(self, run: Run) -> None:
        """Take over the target, knobs and options of `run`. Someone else's command waits for `approve`."""
        request = trust.request_of(run, self.store)
        self.set_aside = None
        self.use(toolchains.choose(request).name)
        if not self.store.made(run):
            self.unapproved[self.toolchain] = request
        options = {name: getattr(request, name) for name in OPTIONS}
        with self.without_running():
            self.param.update(target=request.title, **options)
            try:
                self.knobs = combine(self.preset, request.knobs, self.catalogues)
            except SetupError:  # A run can be looked at where its toolchain is not installed.
                self.knobs = request.knobs

    def adopt_with_undo(self, run: Run) -> None:
        """For when adopting follows from something else that the user did."""
        settings = {name: getattr(self, name) for name in ("toolchain", "target", "knobs", *OPTIONS)}
        self.adopt(run)
        self.set_aside = settings

    def undo_adopting(self) -> None:
        if (settings := self.set_aside) is not None:
            with self.without_running():
                self.use(settings["toolchain"])
                self.param.update(settings, set_aside=None)

    @property
    def concerns(self) -> list[str]:
        """What was adopted from someone else's run, is still in force, and can run code."""
        if self.toolchain not in self.unapproved:
            return []
        theirs = trust.concerns(self.unapproved[self.toolchain])
        return [line for line in trust.concerns(self._request({})) if line in theirs]

    def approve(self) -> None:
        """Agree to run a command that was adopted from someone else, with the `concerns` about it."""
        self.unapproved.pop(self.toolchain, None)


def _comparable(request: Request) -> Request:
    """With its paths in full, as a stored run has them."""
    python = request.python if "python" in request.target.options else None
    return request.with_full_paths().replace(python=python)
