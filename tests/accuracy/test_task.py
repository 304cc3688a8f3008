"""The figures of a task, against sums worked by hand."""

import math

import numpy as np
import pytest

from tilescope.accuracy.task import ModelTask, Question, judge, total
from tilescope.analysis.answers import marked, swap, verdict


def scored(kind, *samples):
    task = ModelTask(kind, "y", "abc".__getitem__)
    judged = [
        judge(task, number, question, np.asarray(device, "f4"), np.asarray(reference, "f4"))
        for number, (question, device, reference) in enumerate(samples, 1)
    ]
    return total(kind, judged), [each.answer for each in judged]


def test_a_language_model_is_scored_on_its_real_tokens_alone():
    question = Question("", np.array([[0, 1, 0]]), np.array([[True, True, False]]), ["a", " b"])
    reference = np.log([[[0.25, 0.75], [0.8, 0.2], [0.9, 0.1]]])
    device = np.log([[[0.6, 0.4], [0.8, 0.2], [0.1, 0.9]]]) + 7

    task, [answer] = scored("language", (question, device, reference))

    assert (task.agreement, task.compared, task.flipped) == (0.5, 2, (1,))
    assert task.kl == pytest.approx((0.25 * math.log(0.25 / 0.6) + 0.75 * math.log(0.75 / 0.4)) / 2, 1e-5)
    assert (task.perplexity, task.reference_perplexity) == pytest.approx((1 / 0.4, 1 / 0.75), 1e-5)
    assert [(text, change and swap(change)) for text, change in marked(answer)] == [
        ("a", None),
        (" b", "b → a"),
    ]
    assert answer.changes[0].margin == pytest.approx(0.5)
    assert verdict(task).endswith("(50.0%), over 1 sample. Perplexity goes from 1.333 to 2.5 (+87.5%).")


def test_probabilities_and_a_lone_score_are_classes_too():
    task, _ = scored("classifier", (Question(), [[0.5, 0.5]], [[0.75, 0.25]]))
    assert task.kl == pytest.approx(0.75 * math.log(1.5) + 0.25 * math.log(0.5))

    task, _ = scored("classifier", (Question(), [[-0.1]], [[0.1]]), (Question(), [[5]], [[2]]))
    assert task.flipped == (1,)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_an_answer_that_is_not_finite_never_agrees(bad):
    task, [answer] = scored("classifier", (Question(), [[bad, 0]], [[3, 0]]))
    assert (task.agreement, task.kl, answer.changes[0].device) == (0, None, "(not finite)")
    assert scored("embedding", (Question(), [[bad, 0]], [[3, 0]]))[0].cosine == 0


def test_an_embedding_is_the_mean_of_the_real_tokens():
    question = Question(is_real=np.array([[True, True, False]]))
    turned = question, [[[1, 0], [0, 1], [9, -9]]], [[[1, 0], [3, 0], [0, 9]]]

    task, _ = scored("embedding", turned, (Question(), [[2, 2]], [[1, 1]]))

    assert (task.cosine, task.lowest_cosine) == pytest.approx(((1 + 0.5**0.5) / 2, 0.5**0.5))
    assert task.to_json()["agreement"] == task.cosine
