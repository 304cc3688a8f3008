"""Compiles by PyBuda itself, and the golden device's compiles of the same models."""

import gzip
import tarfile
from pathlib import Path

from tilescope.knobs import Settings
from tilescope.runs import Request, launch

RECORDED = Path(__file__).with_name("recorded_files")


def unpacked(archive, folder):
    target = folder / archive.name.removesuffix(".tar.gz")
    with tarfile.open(archive) as opened:
        opened.extractall(target, filter="data")
    return target


def model_file(packed, folder):
    path = folder / packed.name.removesuffix(".gz")
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    return str(path)


def placed(model, **knobs):
    """A golden run that stops at its netlist."""
    knobs = Settings({"PYBUDA_COMPILE_DEPTH": "generate_netlist", **knobs})
    return launch(Request(model=model, knobs=knobs)).result()
