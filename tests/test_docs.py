"""The examples in the README and the docs run. `console` blocks need the reader's own files or machine."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support.ttnn import real_ttnn

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Its Python blocks are files of a package, which test_third_party.py installs and runs.
NOT_SCRIPTS = {"adding-a-toolchain.md"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


EXAMPLES = [
    pytest.param(page, language, id=f"{page.name}-{language}")
    for page in PAGES
    for language in ("sh", "python")
    if blocks(page, language) and not (language == "python" and page.name in NOT_SCRIPTS)
]


@pytest.mark.parametrize(("page", "language"), EXAMPLES)
def test_the_examples_of_a_page_run(page, language, tmp_path):
    if page.name == "op-constraints.md":
        real_ttnn()
    interpreter = ["bash", "-e", "-c"] if language == "sh" else [sys.executable, "-c"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        [*interpreter, "\n".join(blocks(page, language))],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_flag_and_make_target_shown_exists():
    reference = (ROOT / "docs" / "reference.md").read_text()
    sections = dict(re.findall(r"^## tilescope ([a-z ]+)\n(.*?)(?=^## |\Z)", reference, re.M | re.S))
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M)
    for page in PAGES:
        assert set(re.findall(r"(?:^|`)make ([\w-]+)(?: +#|`|$)", page.read_text(), re.M)) <= set(targets), (
            page
        )
        for line in re.findall(r"tilescope ([a-z].*)", "\n".join(blocks(page, "console"))):
            (command,) = (name for name in sections if f"{line} ".startswith(f"{name} "))
            flags = re.findall(r" (--[\w-]+)", re.split(r" -- | #", line)[0])
            assert [flag for flag in flags if flag not in sections[command]] == [], (page, line)


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    links = {page: re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()) for page in PAGES}
    assert [(p.name, link) for p in PAGES for link in links[p] if not (p.parent / link).exists()] == []
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links[PAGES[0]])


def test_the_generated_pages_are_current():
    pages = runpy.run_path(ROOT / "docs" / "generate.py")["pages"]()
    stale = [name for name, text in pages.items() if (ROOT / "docs" / name).read_text() != text]
    assert stale == [], "Run `make docs`."
