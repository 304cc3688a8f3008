"""A stand-in for Hugging Face on loopback, which the real client talks to."""

import contextlib
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

from huggingface_hub import constants

REPO = "me/net"
_LISTING = re.compile(r"/api/models/([^/]+/[^/]+)/tree/([^/]+)/?")
_FILE = re.compile(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
_FAILURES = {"gated": (403, "GatedRepo"), "broken": (500, "")}


class Hub(ThreadingHTTPServer):
    """It has one repository. `failing` maps "listing" or "file" to "gated", "broken" or "hang"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.revisions, self.failing, self.asked, self.closing = {}, {}, [], threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, urlparse(self.path).path
        match = _LISTING.fullmatch(path) or _FILE.fullmatch(path)
        if not match:
            return self._answer(404)
        repo, revision, *name = map(unquote, match.groups())
        hub.asked.append(name[0] if name else "listing")
        failure = hub.failing.get("file" if name else "listing")
        if failure == "hang":
            return hub.closing.wait()
        if failure:
            return self._answer(*_FAILURES[failure])
        if repo != REPO:
            return self._answer(401, "RepoNotFound")
        commits = {hashlib.sha1(each.encode()).hexdigest(): each for each in hub.revisions}
        revision = commits.get(revision, revision)
        if revision not in hub.revisions:
            return self._answer(404, "RevisionNotFound")
        files = hub.revisions[revision]
        if not name:
            listing = [
                {"type": "file", "path": p, "size": len(data), "oid": "0"} for p, data in files.items()
            ]
            return self._answer(200, body=json.dumps(listing).encode())
        commit = {"X-Repo-Commit": hashlib.sha1(revision.encode()).hexdigest()}
        if name[0] not in files:
            return self._answer(404, "EntryNotFound", headers=commit)
        body = files[name[0]]
        return self._answer(200, body=body, headers=commit | {"ETag": hashlib.sha1(body).hexdigest()})

    do_HEAD = do_GET

    def _answer(self, status, error="", body=b"", headers=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), "X-Error-Code": error, **(headers or {})}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def stand_in(monkeypatch, folder):
    """Within the block, this process's client asks only the stand-in, and caches in `folder`."""
    with Hub() as hub:
        address = f"http://127.0.0.1:{hub.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.closing.set()
            hub.shutdown()
