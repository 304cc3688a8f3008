"""Serves the editor alone, at the sidebar's size, for the toolchain named in the address."""

import socket

import panel as pn

from tilescope.knobs import Catalogue, ConfigFile, Knob, Settings, ttmetal
from tilescope.runs import toolchains
from tilescope.runs.adapter import Toolchain
from tilescope.views.kit.theme import asset
from tilescope.views.shell.knobs import KnobEditor
from tilescope.workbench import Workbench

TOY = Catalogue(
    "toy",
    [
        Knob(
            "TOY_DUMP",
            "toy",
            "Dumps",
            "options",
            options={"ir": "the IR", "passes": "IR after the named passes"},
        )
    ],
    copy_as={"toy": lambda knobs: f"toy --dump={knobs.get('TOY_DUMP')}"},
    config_files=[
        ConfigFile(
            "toy.conf",
            (".conf",),
            lambda text: Settings({"TOY_DUMP": text}),
            lambda knobs: knobs.get("TOY_DUMP") or "",
        )
    ],
)
toolchains.registered().update(
    toy=Toolchain("toy", "Toy", lambda python: [TOY]),
    metal=Toolchain("metal", "Metal", lambda python: [ttmetal.catalogue()]),
)


def page():
    bench = Workbench()
    bench.use(pn.state.session_args.get("toolchain", [b"golden"])[0].decode())
    styles = {"color-scheme": "light dark", "padding": "10px", "background": "var(--ts-panel)"}
    return pn.Column(
        KnobEditor(bench), width=330, height=620, styles=styles, stylesheets=[asset("tokens.css")]
    )


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = pn.serve(
        page, address="127.0.0.1", port=port, websocket_origin=f"127.0.0.1:{port}", show=False, start=False
    )
    print(f"http://127.0.0.1:{port}/?", flush=True)
    server.start()
    server.io_loop.start()
