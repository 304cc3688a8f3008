"""A seeded random walk over the controls. After each step the page must agree with the session."""

import contextlib
import random
import time
from pathlib import Path

from playwright.sync_api import Error as BrowserError

from support.browser import TIMEOUT_MS
from support.failures import CLASH, overlay
from support.triage import multicast_hang, printed
from support.watcher_logs import chip, dump, log, record

_SCRIPT = Path(__file__).with_name("walk.js").read_text(encoding="utf-8")
_STALLED = "CWFW,CRBW,UPMW,MWDD,K"
_MOST_STEPS_OF_A_SEARCH = 8

# What is typed into a box, by its label. Commands and addresses come from here alone, so the walk starts
# nothing harmful and connects to nothing.
_TEXTS = {
    "Model": ["example:mlp", "example:mlp", "example:encoder", "example:fork-join", "missing.onnx", ""],
    "Command": [
        "echo hello",
        "sh -c 'echo a; sleep 3'",
        "false",
        "true && echo ~",
        "echo 'open",
        "nothing-such",
    ],
    "filter": ["matmul", "pcc<0.9999", "l1>90%", "type=matmul cycles>1,000", "nonsense>", "<b>", ""],
    "Text to explain": [
        CLASH,
        overlay(70_000),
        record(1, 1, _STALLED),
        printed(multicast_hang()) + "0:2-1:NC: a",
        log(chip({(2, 2): _STALLED})),
        "no log at all",
        "",
    ],
    "Text to read knobs from": ["PYBUDA_AMP_LIGHT=2", "export NO_SUCH=1\nunset PYBUDA_DEFAULT_DF", ""],
    "Search knobs": ["amp", "fus", "PYBUDA_AMP_LIGHT=1", "", ""],
    "Folder to write": ["shared-view"],
    "Between trials": ["true", ""],
    "Dask": [""],
    "python": [""],
    "cwd": ["", "missing"],
    "timeout_s": ["", "", "0.2", "soon"],
    "min_pcc": ["0.9999", "0.9", "2", ""],
    "shapes": ["", "", "x=bad"],
    "Inputs file": ["", "", "", "missing.npz", "missing.txt"],
    "Lines of text": ["", "", "the <b>cat</b> sat\non the mat"],
    "Pattern": ["*", "*.up.*", "first", "matmul_*", "*.nothing.*", "[", ""],
    "Knob 1": ["AMP_LIGHT", "PYBUDA_EXP_APPROX", "nonsense"],
    "Values 1": ["1,2", "off,on", "3..1"],
}
_OTHER_TEXTS = ["1", "2", "0", "32", "-1", "0.5", "abc", "<i>x</i>", "", ""]


class Walk:
    """`screen_of` finds the app in the window, also after a reload. `facts` asks the session."""

    def __init__(self, screen_of, facts, files, folder, seed):
        self._screen_of, self._facts, self._random = screen_of, facts, random.Random(seed)
        self._growing = folder / "watcher.log"
        self._growing.write_text(log(chip({(2, 2): _STALLED})))
        self._files = [*map(str, files), str(self._growing), "example:wormhole-hang", str(folder / "missing")]
        self._dumps, self._searching_for = 1, 0
        self.trail, self.tried = [], set()
        self._enter()

    def run(self, steps):
        for _ in range(steps):
            self._step()
            try:
                self._check()
            except (AssertionError, BrowserError) as error:
                self.screen.shot("walk-failure")
                story = "\n".join([*self.trail[-25:], f"After action {len(self.trail)}: {error}"])
                print(story, flush=True)  # A long walk goes on to its next seed.
                raise AssertionError(story) from None

    def _enter(self):
        self.screen = self._screen_of()
        self.screen.page.evaluate(_SCRIPT)

    def _step(self):
        choice, page = self._random.random(), self.screen.page
        if self._searching_for > _MOST_STEPS_OF_A_SEARCH:
            self._use(" BUTTON tab", "Search")
            page.evaluate("walk.answer()")
            self._use("search-bar BUTTON cancel") or self._use(" BUTTON fill", "Show the other panels again")
        elif choice < 0.025:
            self.trail.append("reload")
            self.screen.window.reload()
            self._enter()
        elif choice < 0.04:
            self._change_the_followed_log()
        else:
            favourite = self._random.choice(
                [" BUTTON tab"] * 2 + ["opener INPUT open", "launcher BUTTON run"]
            )
            # Two or three at once, with no wait between them, as an impatient user would.
            for _ in range(self._random.choice([1, 1, 1, 2, 3])):
                (self._random.random() < 0.25 and self._use(favourite)) or self._use()

    def _change_the_followed_log(self):
        self._dumps += 1
        if self._random.random() < 0.2:
            self.trail.append("delete the followed log")
            self._growing.unlink(missing_ok=True)
        else:
            self.trail.append("add to the followed log")
            with self._growing.open("a") as stream:
                stream.write(dump(self._dumps, chip({(2, 2): _STALLED})))

    def _use(self, group=None, label=None):
        """Use a control of this group, or of any. Returns whether there was one."""
        page = self.screen.page
        groups = page.evaluate("walk.groups()")
        # A kind that has yet to be tried goes first, so that a walk of modest length meets them all.
        untried = sorted(groups.keys() - self.tried)
        group = group or self._random.choice(
            untried if untried and self._random.random() < 0.5 else sorted(groups)
        )
        if group not in groups:
            return False
        find = """([group, at, label]) => label
            ? walk.found.get(group).find((each) => [each.ariaLabel, each.textContent].includes(label))
            : walk.found.get(group)[at]"""
        control = page.evaluate_handle(
            find, [group, self._random.randrange(groups[group]), label]
        ).as_element()
        if control is None:
            return False
        about = page.evaluate("(control) => walk.describe(control)", control)
        self.tried.add(group)
        self.trail.append(f"{group}: {about['label']}")
        # It may be redrawn from under the pointer, as it may for a user.
        with contextlib.suppress(BrowserError):
            self._operate(control, about)
        return True

    def _operate(self, control, about):
        pick = self._random.choice
        if about["type"] == "file":
            path = pick([each for each in self._files if Path(each).is_file()])
            self.trail[-1] += f" <- {path}"
            control.set_input_files(path, timeout=2000)
        elif about["tag"] == "SELECT" and about["options"]:
            value = pick(
                about["options"][:12] if about["label"] != "Toolchain" else ["golden"] * 12 + about["options"]
            )
            self.trail[-1] += f" <- {value}"
            control.select_option(value, timeout=2000)
        elif about["tag"] == "TEXTAREA" or about["type"] in ("text", "search", "number"):
            self._type(control, about["label"])
        else:
            self._click(about)

    def _type(self, control, label):
        keyboard, pick = self.screen.window.keyboard, self._random.choice
        opens = label in ("Path to open", "Compare against")
        text = pick(self._files if opens else _TEXTS.get(label, _OTHER_TEXTS))
        self.trail[-1] += f" <- {text[:70]!r}"
        if len(text) > 30:
            control.fill(text, timeout=2000)
        else:
            control.fill("", timeout=2000)
            control.type(text, delay=pick([0, 0, 20, 150]), timeout=20_000)
        keyboard.press("Enter" if opens or self._random.random() < 0.5 else "Tab")

    def _click(self, about):
        screen, (left, top, width, height) = self.screen, about["box"]
        frame = (
            {"x": 0, "y": 0} if screen.page is screen.window else screen.page.frame_element().bounding_box()
        )
        anywhere = about["isFigure"] or about["type"] == "range"
        across, down = (self._random.uniform(0.05, 0.95) if anywhere else 0.5 for _ in "xy")
        clicks = self._random.choice([1, 1, 1, 1, 2])
        self.trail[-1] += " (twice)" * (clicks == 2)
        x = left + across * (width if anywhere else min(width, 120))
        screen.window.mouse.click(frame["x"] + x, frame["y"] + top + down * height, click_count=clicks)

    def _check(self):
        page, deadline = self.screen.page, time.monotonic() + TIMEOUT_MS / 2000
        while True:
            page.evaluate("walk.answer()")
            facts = self._facts()
            wrong = disagreements(page.evaluate("walk.shown()"), facts)
            assert not self.screen.problems, "\n".join(self.screen.problems)
            if not wrong:
                self._searching_for = (self._searching_for + 1) * facts["searching"]
                return
            assert time.monotonic() < deadline, f"the screen disagrees with the session: {wrong}"


def disagreements(shown, facts):
    """What is out of sight is None, and is not compared."""
    expected = {
        **{name: facts[name] for name in ("shown", "status", "figures", "error")},
        **{
            name: facts[name]
            for name in ("toolchain", "target", "running", "rows")
            if shown.get(name) is not None
        },
        "tab": facts["tab"] if facts["tab"] in shown["tabs"] else "Op perf",
        "knobs": {name: facts["knobs"].get(name) or "" for name in shown["knobs"]},
        "stale": [],
        "locked": False,
    }
    if shown.get("row") is not None:
        expected["row"] = facts["op"]
    if shown.get("details") is not None and not shown["details"].startswith("Core ("):
        expected["details"] = facts["op"]
    if shown.get("placed") is not None and facts["placed"] is not None:
        expected["placed"] = facts["placed"]
    return {name: (shown.get(name), value) for name, value in expected.items() if shown.get(name) != value}
