"""JupyterLab as Binder starts it: under a base URL, and reached by a name that the app is never told."""

import asyncio
import os
import random
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from bokeh.util.token import get_token_payload
from playwright.sync_api import expect
from support import lab
from support.browser import PUBLIC_HOST, TIMEOUT_MS, Screen
from support.git import repository
from tornado.httpclient import HTTPClientError, HTTPRequest
from tornado.websocket import websocket_connect

import tilescope as ts

pytestmark = pytest.mark.browser
expect.set_options(timeout=TIMEOUT_MS)

ROOT = Path(__file__).parents[2]


def websocket_status(url, **headers):
    async def attempt():
        limits = dict.fromkeys(("connect_timeout", "request_timeout"), TIMEOUT_MS / 1000)
        request = HTTPRequest(url.replace("http", "ws", 1), headers=headers, **limits)
        try:
            (await websocket_connect(request)).close()
        except HTTPClientError as error:
            return error.code
        return 101

    with ThreadPoolExecutor() as pool:  # Playwright has this thread's event loop.
        return pool.submit(asyncio.run, attempt()).result()


def test_it_opens_on_the_tour_and_the_tile_serves_the_app(visit, tmp_path):
    shutil.copytree(ROOT / "notebooks", tmp_path / "notebooks")
    repository(tmp_path / "views", "git@github.com:ada/views.git")
    subprocess.run(
        [sys.executable, "-m", "jupyterlab", "workspaces", "import", ROOT / "binder/workspace.json"],
        env={**os.environ, "JUPYTER_CONFIG_DIR": str(tmp_path / ".jupyter_config_dir")},
        check=True,
    )
    options = ("--ServerApp.base_url=/user/x/", "--ServerApp.allow_remote_access=True")
    with lab.jupyterlab(tmp_path, *options) as url:
        direct = f"http://{urlsplit(url).netloc}/user/x"
        public = direct.replace("127.0.0.1", PUBLIC_HOST)
        jupyter = visit(f"{public}/lab?{urlsplit(url).query}")
        jupyter.sees("A tour of Tilescope", ".jp-Notebook")
        jupyter.page.evaluate("void jupyterapp.commands.execute('launcher:create')")
        tile = jupyter.page.locator(".jp-LauncherCard", has_text="Tilescope")
        expect(tile.locator("img")).to_have_js_property("naturalWidth", 64)
        jupyter.shot("launcher")
        with jupyter.page.context.expect_page(timeout=TIMEOUT_MS) as opened:
            tile.click()

        app = Screen(opened.value)
        page = app.page
        app.finished(1)
        page.get_by_label("PYBUDA_AMP_LIGHT", exact=True).select_option("3")
        app.sees("Changed")
        app.press("Run")
        app.finished(2, "MISMATCH")
        core = ts.Store().get(2).cores.query("epoch == 0").iloc[-1]
        app.click_core(int(core["x"]), int(core["y"]))
        expect(page.locator(".details h2")).to_have_text(core["op"])
        app.shot("tile")

        app.tab("Share")
        page.get_by_label("Folder to write").fill("views")
        app.press("Write folder")
        app.sees("https://mybinder.org/v2/gh/ada/views/main")
        app.shot("share-folder")
        reopened = ts.Workbench.showing(tmp_path / "views/view.zip")
        assert (reopened.op, reopened.tab) == (core["op"], "Op perf")

        noise = random.Random(0).randbytes(12 << 20)  # More than the proxy takes in one message.
        (ts.Store().get(2).folder / "files/dump.bin").write_bytes(noise)
        with page.expect_download() as download:
            app.press("Save bundle")
        with zipfile.ZipFile(download.value.path()) as bundle:
            assert bundle.read("runs/1/files/dump.bin") == noise
        assert page.url.startswith(f"{public}/tilescope/") and app.problems == []

        own, token = re.search(
            r"Tilescope is at (\S+)/\?token=(\S+)", (tmp_path / "lab.log").read_text()
        ).groups()
        cookies = "; ".join(f"{each['name']}={each['value']}" for each in page.context.cookies())
        html = requests.get(f"{direct}/tilescope/?{urlsplit(url).query}", cookies={"a": "b"}).text
        carried = get_token_payload(re.search(r'"token": ?"([^"]+)"', html)[1])
        assert token not in html + repr(carried) and not carried.get("cookies")
        assert requests.get(own).status_code == 403
        assert "/login" in requests.get(f"{direct}/tilescope/", allow_redirects=False).headers["Location"]
        host = urlsplit(public).netloc
        statuses = [
            websocket_status(f"{direct}/tilescope/ws", Host=host, Origin=f"http://{host}", Cookie=cookies),
            websocket_status(
                f"{direct}/tilescope/ws", Host=host, Origin="http://example.org", Cookie=cookies
            ),
            websocket_status(f"{direct}/tilescope/ws", Host=host, Origin=f"http://{host}"),
            websocket_status(f"{own}/ws", Origin=f"http://{host}", Authorization=f"token {token}"),
        ]
        assert statuses == [101, 403, 403, 403]
        page.close()
        jupyter.page.close()
