"""The examples in the README and the docs run. `console` blocks need the reader's own files or machine."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support.ttnn import real_ttnn, ttnn_with_torch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
INDEX = ROOT / "docs" / "README.md"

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


def run_examples(examples, language, folder):
    """A shell line must succeed, unless its comment starts with another status, as in `# exits 1`."""
    script, interpreter = "\n".join(examples), [sys.executable, "-c"]
    if language == "sh":
        check = r'status=0; \1 || status=$?; [ $status = \2 ] || { echo "exited $status, not \2"; exit 1; }'
        script, interpreter = re.sub(r"(?m)^(.*?) +# exits (\d+).*", check, script), ["bash", "-e", "-c"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        [*interpreter, script],
        cwd=folder,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(("page", "language"), EXAMPLES)
def test_the_examples_of_a_page_run(page, language, tmp_path):
    if page.name == "op-constraints.md":
        real_ttnn()
    if page.name == "ttnn-programs.md":
        ttnn_with_torch()
    done = run_examples(blocks(page, language), language, tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("line", "passes"),
    [
        ("(exit 1)  # exits 1: a finding", True),
        ("true  # exits 1", False),
        ("(exit 2)  # exits 1", False),
        ("no-such-command  # exits 1", False),
        ("(exit 1)  # a remark", False),
    ],
)
def test_a_shell_example_must_end_with_the_status_that_it_states(line, passes, tmp_path):
    assert (run_examples([line, "true"], "sh", tmp_path).returncode == 0) == passes


def test_no_shell_example_hides_its_status():
    assert [page.name for page in PAGES if "||" in "".join(blocks(page, "sh"))] == []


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


def links(page):
    """Each link's file, and the anchor in it or an empty string."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    return [(page.parent / name if name else page, anchor) for name, anchor in found]


def anchors(page):
    """The names that GitHub gives the headings."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```$", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {target for target, _ in links(INDEX)}
    assert [page.name for page in PAGES[1:] if page not in listed | {INDEX}] == []
    assert INDEX in {target for target, _ in links(PAGES[0])}


def test_the_generated_pages_are_current():
    pages = runpy.run_path(ROOT / "docs" / "generate.py")["pages"]()
    stale = [name for name, text in pages.items() if (ROOT / "docs" / name).read_text() != text]
    assert stale == [], "Run `make docs`."
