"""The app in a JupyterLab cell."""

import json

import pytest
import requests
from playwright.sync_api import expect
from support import lab
from support.browser import PUBLIC_HOST
from support.journey import the_whole_journey

import tilescope as ts
from tilescope.views.hosts.kernel_server import kernel_server


@pytest.mark.browser
def test_the_whole_journey_under_a_base_url_and_a_public_name(visit, tmp_path, corpus):
    notebook = tmp_path / "journey.ipynb"
    lab.write_notebook(
        notebook, "import tilescope as ts\nbench = ts.Workbench()\nbench.run()\nts.show(bench)"
    )
    options = "--ServerApp.base_url=/user/x/", "--ServerApp.allow_remote_access=True"
    with lab.jupyterlab(tmp_path, *options) as url:
        window = visit(
            lab.notebook_url(url.replace("127.0.0.1", PUBLIC_HOST), notebook.name), size=(1440, 900)
        )
        lab.run_all(window)
        window.cell().finished(1)
        lab.save(window)
        the_whole_journey(window.cell, corpus, "cell")

        secret_path = window.cell().page.url.partition("?")[0].rpartition("/")[2]
        assert len(secret_path) > 20 and secret_path not in notebook.read_text()
        assert lab.printed_errors(window) == []
        screen = window.cell()
        window.page.evaluate("void jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        screen.sees("This page has lost its kernel")
        window.shot("lost-kernel")
        window.window.close()


@pytest.mark.browser
def test_views_in_cells_of_their_own_share_the_selection_with_python_and_widgets(visit, tmp_path):
    lab.write_notebook(
        tmp_path / "views.ipynb",
        "import time, panel as pn, tilescope as ts\nbench = ts.Workbench('example:mlp')\nbench.run()\n"
        "ts.show(bench, view='Grid', height=380)",
        "ts.show(bench, view='Knobs')",
        "pn.Column('Inside a layout', ts.show(bench, view='Precision', height=380))",
        "ts.widgets(bench, 'PYBUDA_AMP_LIGHT')",
        # The app has to answer while a cell is busy.
        "for number in range(20):\n    bench.error = f'Change {number}.'\n"
        "while bench.op is None:\n    time.sleep(0.1)",
    )
    with lab.jupyterlab(tmp_path) as url:
        window = visit(lab.notebook_url(url, "views.ipynb"), size=(1440, 2200))
        lab.run_all(window)
        grid, knobs, table = (window.cell(index) for index in range(3))
        table.sees("Change 19.")

        core = ts.Store().get(1).cores.query("epoch == 0").iloc[-1]
        grid.click_core(int(core["x"]), int(core["y"]))
        expect(table.page.locator(".precision tr[aria-selected]")).to_contain_text(core["op"])
        assert lab.in_kernel(window, "bench.op") == repr(core["op"])

        dropdown = window.page.locator(".jupyter-widgets select").first
        knobs.knob("PYBUDA_AMP_LIGHT").select_option("3")
        expect(dropdown).to_have_value("3")
        dropdown.select_option("1")
        expect(knobs.knob("PYBUDA_AMP_LIGHT")).to_have_value("1")

        window.window.emulate_media(color_scheme="null")  # Playwright's own choice would hold in every frame.
        window.page.evaluate(
            "jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})"
        )
        expect(grid.page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
        window.shot("views-in-cells")
        assert lab.printed_errors(window) == []
        window.window.close()


def test_the_kernels_server_gives_its_path_once_for_a_ticket_and_to_nobody_else():
    server = kernel_server()
    root, ticket = f"http://127.0.0.1:{server.port}", server.new_ticket()

    path = requests.get(f"{root}/tilescope-ticket/{ticket}").json()["path"]

    for route in ("/", "/ws", "/metadata", f"/tilescope-ticket/{ticket}", "/tilescope-ticket/guess"):
        reply = requests.get(root + route, allow_redirects=False)
        assert path not in reply.text + json.dumps(dict(reply.headers))
    shown = server.add(ts.Workbench(), "Runs")
    assert requests.get(f"{root}/{path}?show={shown}").status_code == 200


def test_an_unknown_view_is_refused_with_the_names_of_the_others():
    with pytest.raises(ts.InputError, match=r"no view called 'grid'\. Choose from Knobs, Grid, Op perf"):
        ts.show(ts.Workbench(), view="grid")


def test_with_no_subject_the_example_is_compiled_only_once():
    ts.Workbench().run()
    ts.show()
    assert ts.Store().ids() == ["1"]
