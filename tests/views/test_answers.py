"""Typed text and uploads in the sidebar, and the Answers tab."""

from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.text_models import COARSE, LINES, picture_model, saved_lines, saved_pictures, text_model

import tilescope as ts

pytestmark = pytest.mark.browser


def test_from_typed_text_and_uploads_to_the_answers_that_changed(served, tmp_path):
    bench = ts.Workbench(text_model(tmp_path / "language", "language"), knobs=COARSE)
    bench.run()
    bench.close()
    screen = served("1", size=(950, 800))
    page, any_verdict = screen.page, "PASSED|MISMATCH"
    screen.finished(1, any_verdict)

    page.get_by_text("Inputs: the default").click()
    page.get_by_label("Lines of text").fill("\n".join([*LINES, "<b>cat</b>"]))
    screen.press("Run")
    screen.finished(2, any_verdict)
    screen.tab("Answers")
    task = ts.Store().get(2).task
    screen.sees(f"{task['compared'] - task['changed']} of {task['compared']} next tokens agree")
    expect(page.locator("table.answers mark")).to_have_count(task["changed"])
    expect(page.locator("table.answers b")).to_have_count(0)
    screen.sees("Agreement", ".headline")
    screen.shot("answers-text")

    def run_on(model, files, name, number):
        page.get_by_label("Upload inputs").set_input_files(files)
        expect(page.get_by_text("Inputs: typed.txt" if number == 3 else "Inputs: reviews.txt")).to_have_count(
            0
        )
        page.get_by_label("Model", exact=True).fill(model)
        screen.press("Run")
        screen.finished(number, any_verdict)
        expect(page.locator("table.answers")).to_contain_text(name)
        return ts.Store().get(number).task

    lines = [
        f"{first} {second}" for first in ("cat", "dog", "film", "bad") for second in ("sat", "ran", "good")
    ]
    classifier = text_model(tmp_path / "classifier", "classifier")
    task = run_on(classifier, saved_lines(tmp_path, lines, "reviews.txt"), "film good", 3)
    expect(page.get_by_label("Lines of text")).to_have_value("\n".join(lines))
    screen.shot("answers-classifier")
    page.get_by_label("Only samples that changed").check()
    expect(page.locator("table.answers td.n.muted")).to_have_count(len(task["flipped"]))
    page.get_by_label("Only samples that changed").uncheck()

    pictures = sorted(Path(saved_pictures(tmp_path / "pictures")).iterdir())
    assert run_on(picture_model(tmp_path / "sees", (8, 8)), pictures, "2.png", 4)["samples"] == 3

    screen.tab("Search")
    screen.press("Tune")
    page.get_by_label("Also hold", exact=True).select_option("max_perplexity_rise")
    expect(page.get_by_label("Bound")).to_have_attribute("placeholder", "0.02")
    screen.press("Start tuning")
    screen.sees("The run has no perplexity to hold to a bound")
    screen.shot("tune-bound")
    screen.press("Clear the inputs")
    screen.sees("Inputs: the default")
