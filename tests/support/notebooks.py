"""Run the bundled notebooks as a reader does, top to bottom in a kernel."""

import ast

import nbformat
from nbclient import NotebookClient

from tilescope.io.files import shipped

NOTEBOOKS = sorted(shipped("notebooks").glob("*.ipynb"))


def run_notebook(path, folder, *expressions):
    """The values of these expressions in the finished notebook. Any error or warning in a cell fails."""
    notebook = nbformat.read(path, as_version=4)
    asking = f"print(ascii([{', '.join(expressions)}]))"
    notebook.cells.append(nbformat.v4.new_code_cell(asking))
    resources = {"metadata": {"path": folder}}
    NotebookClient(notebook, timeout=600, startup_timeout=300, resources=resources).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if "Warning" in output.get("text", "")] == []
    return ast.literal_eval("".join(output.text for output in notebook.cells[-1].outputs))
