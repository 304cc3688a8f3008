"""Drive JupyterLab from a browser test."""

import contextlib
import os
import socket
import sys
import time

import nbformat

from support.browser import TIMEOUT_MS, running

_RUN_ALL = """async () => {
  const panel = jupyterapp.shell.currentWidget, kernel = panel?.sessionContext?.session?.kernel;
  if (kernel?.status !== "idle" || kernel.connectionStatus !== "connected") return false;
  jupyterapp.commands.execute("notebook:run-all-cells");
  return true;
}"""

_EVALUATE = """async (code) => {
  const context = () => window.jupyterapp?.shell.currentWidget?.sessionContext;
  while (!context()?.session?.kernel) await new Promise(requestAnimationFrame);
  const {kernel} = context().session;
  const {content} = await kernel.requestExecute({code, user_expressions: {answer: "answer"}}).done;
  return content.status === "ok" ? content.user_expressions.answer.data["text/plain"] : content.evalue;
}"""


def write_notebook(path, *cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)


@contextlib.contextmanager
def jupyterlab(folder, *options, python=sys.executable):
    """Run `tilescope lab` in a folder with settings of its own, and yield its address."""
    private = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {**os.environ, **{name: str(folder / f".{name.lower()}") for name in private}}
    # Else a question about Jupyter's news covers a corner of the app.
    settings = folder / ".jupyter_config_dir/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    offline = [
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    # Two that start together would both choose 8888.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [python, "-m", "tilescope", "lab", f"--port={port}", "--no-browser", "--", *offline, *options]
    with running(command, folder / "lab.log", cwd=folder, env=environment) as url:
        _wait_for(port)
        yield url


def _wait_for(port):
    """Jupyter prints its address before it listens there."""
    for _ in range(TIMEOUT_MS // 100):
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise AssertionError("JupyterLab never listened.")


def notebook_url(url, path):
    start, _, token = url.partition("?")
    return f"{start[: start.index('/lab')]}/lab/tree/{path}?{token}"


def run_all(screen):
    screen.window.wait_for_function("window.jupyterapp?.restored.then(() => true)")
    for _ in range(240):
        if screen.window.evaluate(_RUN_ALL):
            return
        screen.window.wait_for_timeout(500)
    raise AssertionError("The kernel never became idle.")


def printed_errors(screen):
    return screen.window.locator("[data-mime-type='application/vnd.jupyter.stderr']").all_text_contents()


def save(screen):
    """Outputs that were not saved are gone after a reload."""
    screen.window.evaluate("jupyterapp.shell.currentWidget.context.save()")


def in_kernel(screen, expression):
    """The repr of an expression, evaluated in the open notebook's kernel."""
    return screen.window.evaluate(_EVALUATE, f"answer = {expression}")
