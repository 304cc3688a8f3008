"""Saving what is on show as a bundle, or as a folder for Binder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import asdict, fields, replace

import param

from tilescope.errors import InputError
from tilescope.readers.opening import resolve
from tilescope.readers.profiler import Profile, ProfileOptions
from tilescope.runs import Run
from tilescope.runs.bundle import Bundle, Selection, export_bundle
from tilescope.sharing.folder import Shared, write_folder
from tilescope.sharing.outgoing import Outgoing, review, secret_warnings
from tilescope.workbench.controls import Controls


class Exporting(Controls):
    unticked = param.Parameter(frozenset(), doc="The Runs that the Share tab is to leave out.")

    @property
    def runs_on_show(self) -> list[Run]:
        """The baseline, if changes are shown against it, and then the run on show."""
        return [run for run in (self.baseline if self.has_baseline else None, self.current) if run]

    def outgoing(self, *, with_model: bool = False, runs: Sequence[Run] = ()) -> Outgoing:
        """What `export` and `share` would send, and what in it looks like a secret. Nothing is written.

        Args:
            with_model, runs: As for `export`.
        """
        return review(self.bundle_on_show(runs), with_model=with_model)

    def export(
        self, path: str | os.PathLike[str], *, with_model: bool = False, runs: Sequence[Run] = ()
    ) -> list[str]:
        """Save what is on show and its baseline as a bundle, with the selection.

        Args:
            path: The zip file to write.
            with_model: Include the ONNX file and its inputs.
            runs: Save these in place of what is on show.

        Returns:
            Warnings, first of all of text that looks like a secret.
        """
        bundle = self.bundle_on_show(runs)
        found = review(bundle, with_model=with_model).secrets
        return secret_warnings(found) + export_bundle(bundle, path, with_model=with_model)

    def share(
        self,
        folder: str | os.PathLike[str],
        *,
        with_model: bool = False,
        force: bool = False,
        runs: Sequence[Run] = (),
    ) -> Shared:
        """Write a bundle, a notebook that reopens it and `binder/` into a `folder` that is ready to push.

        `with_model` and `runs` are as for `export`. `force` replaces files of yours that are in the way.
        """
        bundle = self.bundle_on_show(runs)
        found = review(bundle, with_model=with_model, for_binder=True).secrets
        shared = write_folder(bundle, folder, with_model=with_model, force=force)
        return replace(shared, warnings=secret_warnings(found) + shared.warnings)

    _tab_to_share: str | None = None

    @param.depends("tab", watch=True)
    def _note_tab(self) -> None:
        """Whoever opens a bundle should land where the sender was before going to send it."""
        if self.tab != "Share":
            self._tab_to_share = self.tab

    def bundle_on_show(self, runs: Sequence[Run] = ()) -> Bundle:
        """What is on show now, or these runs, with the selection."""
        selection = Selection(**{item.name: getattr(self, item.name) for item in fields(Selection)})
        selection = replace(selection, tab=self._tab_to_share)
        paths, choices = [], self.choices
        if self.current is None and self.paths:
            paths = [resolve(each) for each in self.paths]
        elif self.current is None:  # A report that was opened elsewhere knows what it was read from.
            paths, profile = list(self.report.sources), self.report.part(Profile)
            if profile is not None and profile.options != ProfileOptions():
                choices = asdict(profile.options)
        if self.current is None and not (paths or runs):
            raise InputError("There is nothing to export. Run something, or open files by path or upload.")
        return Bundle(runs or self.runs_on_show, paths, choices, selection)
