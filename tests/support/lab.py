"""Drive JupyterLab from a browser test."""

import os
import sys

import nbformat

from support.browser import running

_RUN_ALL = """async () => {
  const panel = jupyterapp.shell.currentWidget, kernel = panel?.sessionContext?.session?.kernel;
  if (kernel?.status !== "idle" || kernel.connectionStatus !== "connected") return false;
  if (jupyterapp.shell.leftCollapsed === false) jupyterapp.shell.collapseLeft();
  jupyterapp.commands.execute("notebook:run-all-cells");
  return true;
}"""

_EVALUATE = """async (code) => {
  const {kernel} = jupyterapp.shell.currentWidget.sessionContext.session;
  const {content} = await kernel.requestExecute({code, user_expressions: {answer: "answer"}}).done;
  return content.status === "ok" ? content.user_expressions.answer.data["text/plain"] : content.evalue;
}"""


def write_notebook(path, *cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)


def jupyterlab(folder, *options, python=sys.executable):
    """Run `tilescope lab` in a folder with settings of its own, and yield its address."""
    private = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {**os.environ, **{name: str(folder / f".{name.lower()}") for name in private}}
    offline = [
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [python, "-m", "tilescope", "lab", "--no-browser", "--", *offline, *options]
    return running(command, folder / "lab.log", cwd=folder, env=environment)


def notebook_url(url, path):
    start, _, token = url.partition("?")
    return f"{start[: start.index('/lab')]}/lab/tree/{path}?{token}"


def run_all(screen):
    screen.page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
    for _ in range(240):
        if screen.page.evaluate(_RUN_ALL):
            return
        screen.page.wait_for_timeout(500)
    raise AssertionError("The kernel never became idle.")


def in_kernel(screen, expression):
    """The repr of an expression, evaluated in the open notebook's kernel."""
    return screen.page.evaluate(_EVALUATE, f"answer = {expression}")
