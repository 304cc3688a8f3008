"""Saving what is on show as a bundle, or as a folder for Binder."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import fields, replace

import param

from tilescope.errors import InputError
from tilescope.reports.opening import resolve
from tilescope.runs import Run
from tilescope.runs.bundle import Bundle, Selection, export_bundle
from tilescope.sharing.folder import Shared, write_folder
from tilescope.workbench.controls import Controls


class Exporting(Controls):
    def export(
        self, path: str | os.PathLike[str], *, with_model: bool = False, runs: Sequence[Run] = ()
    ) -> list[str]:
        """Save what is on show and its baseline (or these runs) with the selection. Returns warnings."""
        return export_bundle(self._bundle(runs), path, with_model=with_model)

    def share(
        self,
        folder: str | os.PathLike[str],
        *,
        with_model: bool = False,
        force: bool = False,
        runs: Sequence[Run] = (),
    ) -> Shared:
        """Write that bundle, a notebook that reopens it and `binder/` into a folder that is ready to push."""
        return write_folder(self._bundle(runs), folder, with_model=with_model, force=force)

    _tab_to_share: str | None = None

    @param.depends("tab", watch=True)
    def _note_tab(self) -> None:
        """Whoever opens a bundle should land where the sender was before going to send it."""
        if self.tab != "Share":
            self._tab_to_share = self.tab

    def _bundle(self, runs: Sequence[Run]) -> Bundle:
        if self.current is None and not self.paths:
            raise InputError("There is nothing to export. Run something, or open files by path or upload.")
        shown = [run for run in dict.fromkeys([self.baseline, self.current]) if run and self.current]
        selection = Selection(**{item.name: getattr(self, item.name) for item in fields(Selection)})
        selection = replace(selection, tab=self._tab_to_share)
        paths = [] if self.current else [resolve(each) for each in self.paths]
        return Bundle(runs or shown, paths, self.choices, selection)
