import asyncio
import http.client
import os
import re
import socket
from urllib.parse import urlsplit

import psutil
import pytest
from bokeh.util.token import generate_jwt_token
from support import tilescope
from support.browser import serving
from tornado.httpclient import HTTPRequest
from tornado.websocket import websocket_connect


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("serve") / "log", "example:wormhole-hang") as url:
        yield urlsplit(url)


def get(server, path, **headers):
    connection = http.client.HTTPConnection(server.hostname, server.port, timeout=120)
    connection.request("GET", path, headers={name.replace("_", "-"): text for name, text in headers.items()})
    return connection.getresponse()


def test_it_listens_on_loopback_only(server):
    # An earlier test's child may be ending just now, and then has no command line to ask for.
    (process,) = (
        each
        for each in psutil.process_iter(["ppid", "cmdline"])
        if each.info["ppid"] == os.getpid() and "serve" in (each.info["cmdline"] or ())
    )
    listening = [each.laddr for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", server.port)]


@pytest.mark.parametrize("path", ["/", "/?token=", "/?token=wrong", "/autoload.js?bokeh-autoload-element=1"])
def test_without_the_token_there_is_no_page(server, path):
    assert "/login?" in get(server, path).getheader("Location")
    assert get(server, "/login").status == 403


def test_the_token_is_remembered_in_a_cookie_that_scripts_and_other_sites_cannot_use(server):
    cookie = get(server, f"/?{server.query}").getheader("Set-Cookie")
    assert "HttpOnly" in cookie and "SameSite=Strict" in cookie
    assert get(server, "/", Cookie=cookie.split(";")[0]).status == 200


def websocket(server, origin, session):
    return get(
        server,
        "/ws",
        Origin=origin,
        Connection="Upgrade",
        Upgrade="websocket",
        Sec_WebSocket_Version="13",
        Sec_WebSocket_Key="MDEyMzQ1Njc4OWFiY2RlZg==",
        Sec_WebSocket_Protocol=f"bokeh, {session}",
    )


def test_the_websocket_refuses_another_origin(server):
    assert websocket(server, "http://localhost:1", generate_jwt_token("a")).status == 403


def test_the_websocket_gives_nothing_to_a_made_up_session(server):
    reply = websocket(server, f"http://{server.netloc}", generate_jwt_token("a"))
    close_frame = b"\x88"
    assert reply.status != 101 or reply.fp.read(1) in (close_frame, b"")


def test_a_session_that_was_not_made_for_the_page_asks_nothing_of_a_cdn(server):
    """A slow browser gets such a session, once the one made for its page has expired."""
    reply = get(server, f"/autoload.js?bokeh-autoload-element=1&{server.query}")
    token = re.search(r'"token":"([^"]+)"', reply.read().decode())[1]
    headers = {"Origin": f"http://{server.netloc}", "Cookie": reply.getheader("Set-Cookie").split(";")[0]}

    async def document():
        request = HTTPRequest(
            f"ws://{server.netloc}/ws", headers=headers, connect_timeout=120, request_timeout=120
        )
        connection = await websocket_connect(request, subprotocols=["bokeh", token])
        await connection.read_message()  # The server is deaf until it has greeted.
        for part in ('{"msgid": "1", "msgtype": "PULL-DOC-REQ"}', "{}", "{}"):
            await connection.write_message(part)
        while '"roots"' not in (message := await connection.read_message()):
            pass
        connection.close()
        return message

    sheets = re.findall(r'"url":\s*"([^"]+\.css)', asyncio.run(document()))
    assert sheets and not [url for url in sheets if "//" in url]


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = tilescope("serve", "--no-browser", "--port", taken.getsockname()[1])
    assert done.returncode == 2
    assert "Try another --port" in done.stderr
