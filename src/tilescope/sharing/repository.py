"""What git knows of a folder, and the Binder link that follows from it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from tilescope.io.processes import printed_by

_BINDER = "https://mybinder.org/v2"
_PROVIDERS = {"github.com": "gh", "ssh.github.com": "gh", "gitlab.com": "gl", "altssh.gitlab.com": "gl"}
# A password may hold any character, so all up to the last @ is dropped. A query may hold a token.
_HOST = r"(?:.*@)?(?P<host>[\w-]+(?:\.[\w-]+)+)"
_PATH = r"/*(?P<path>[^/?#@][^?#@]*?)/*(?:[?#][^@]*)?"
_URL = re.compile(rf"(?P<scheme>https?|git|ssh|git\+ssh)://{_HOST}(?P<port>:\d+)?/{_PATH}", re.IGNORECASE)
_SCP = re.compile(rf"(?!.*://)(?P<scheme>){_HOST}(?P<port>):{_PATH}")


@dataclass(frozen=True)
class BinderLink:
    url: str | None
    note: str | None = None
    """Why there is no link, or what it takes on trust."""


def top_of(folder: Path) -> Path | None:
    """The root of the repository that holds a folder."""
    top = _git(folder, "rev-parse", "--show-toplevel")
    return Path(top).resolve() if top else None


def ignored(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of these files that `git add` would pass over."""
    return _git(folder, "check-ignore", "--", *names).splitlines()


def link_to(notebook: Path) -> BinderLink:
    """The link that opens a notebook on Binder once its branch is pushed."""
    folder, again = notebook.parent, "then share again"
    if (top := top_of(folder)) is None:
        return _no_link(f"the folder is in no git repository. Run `git init` and `git remote add`, {again}")
    if not (branch := _git(folder, "symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")):
        return _no_link(f"the repository is on no branch. Run `git switch -c NAME`, {again}")
    remotes = _git(folder, "remote").split()
    keys = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    wanted = [*(_git(folder, "config", key) for key in keys), "origin", *(remotes * (len(remotes) == 1))]
    if (remote := next((name for name in wanted if name in remotes), None)) is None:
        problem = "several remotes and no default" if remotes else "no remote"
        return _no_link(f"the repository has {problem}. Run `git remote add origin ADDRESS`, {again}")
    path = notebook.resolve().relative_to(top).as_posix()
    return binder_link(_git(folder, "remote", "get-url", "--", remote), branch, path)


def binder_link(remote_url: str, branch: str, path: str) -> BinderLink:
    """No part of the result repeats a user name, password or token of the remote's address."""
    found = _URL.fullmatch(remote_url) or _SCP.fullmatch(remote_url)
    if found is None:
        return _no_link("the remote is not an address that Binder can reach. Give it a public one")
    host, scheme, note = found["host"].lower(), found["scheme"].lower(), None
    if provider := _PROVIDERS.get(host.removeprefix("www.")):
        repository = quote(found["path"].removesuffix(".git"), safe="/" if provider == "gh" else "")
    else:
        address = f"{scheme}://{host}{found['port'] or ''}/{found['path']}"
        if scheme not in ("http", "https", "git"):
            address = f"https://{host}/{found['path']}"
            note = f"Binder cannot use SSH, so the link works only if {address} is the same repository."
        provider, repository = "git", quote(address, safe="")
    # Quoted twice: Binder decodes it once, and the result is itself an address.
    opens = quote(f"lab/tree/{quote(path)}", safe="")
    return BinderLink(f"{_BINDER}/{provider}/{repository}/{quote(branch, safe='')}?urlpath={opens}", note)


def _no_link(reason: str) -> BinderLink:
    return BinderLink(None, f"There is no Binder link yet: {reason}.")


def _git(folder: Path, *arguments: str) -> str:
    return printed_by(["git", *arguments], cwd=folder)
