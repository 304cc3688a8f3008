"""Every secret here is made up, and put together at run time so that no scanner takes it for a real one."""

import gzip
import random
import string

import pytest

from tilescope.runs import toolchains
from tilescope.sharing import secrets

RANDOM = "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("echo --api-key=SECRET", "SECRET"),
        ("serve --token abc123 --port 80", "abc123"),
        ("mysql --password 'hunter2'", "hunter2"),
        ("HF_TOKEN=abcdef", "abcdef"),
        ("export WANDB_KEY='0f0f0f'", "0f0f0f"),
        ("DB_PASS=letmein", "letmein"),
        ("AWS_SECRET_ACCESS_KEY = wJal/rXUt", "wJal/rXUt"),
        ('{"client_secret": "s3"}', "s3"),
        ("{'apiKey': 'k1'}", "k1"),
        ("Password: 123456", "123456"),
        (f"http://localhost:8888/lab?token={RANDOM}&x=1", RANDOM),
        ("git clone https://me:pw0rd@example.com/x.git", "pw0rd"),
        (f"Authorization: Bearer {RANDOM}", RANDOM),
        (f"login(hf_{RANDOM})", f"hf_{RANDOM}"),
        (f"https://ghp_{RANDOM}@example.com", f"ghp_{RANDOM}"),
        (f"id AKIA{RANDOM[:16].upper()}", f"AKIA{RANDOM[:16].upper()}"),
        (f"sk-{RANDOM}", f"sk-{RANDOM}"),
        ("-----BEGIN OPENSSH " + "PRIVATE KEY-----", "-----BEGIN OPENSSH " + "PRIVATE KEY"),
    ],
)
def test_a_secret_is_found_and_not_repeated(text, value):
    [found] = secrets.in_text(text, "Here")
    assert found.value == value
    assert value not in f"{found} {found!r}"


@pytest.mark.parametrize(
    "text",
    [
        "generate --max-tokens 128 --tokenizer=bert token_type_ids=1x128",
        '"inputs_token": "9f86d081884c7d659a2feaa0c55ad015"',
        "pad_token=[PAD] eos_token: </s> PAD_TOKEN=pad token: hello",
        "layer.0.attention.self.key: {type: matmul} key=value",
        "Running compile stage balancer_pass: done, pass=3",
        "HF_TOKEN=$HF_TOKEN --password=*** api_key=None --secret --verbose",
        "the password is not here, and nor is the secret sauce",
        "https://example.com:8080/a@b task-specific-parameters-of-this-model",
    ],
)
def test_the_words_of_models_and_compilers_are_no_secrets(text):
    assert secrets.in_text(text, "Here") == []


def test_no_catalogued_knob_is_taken_for_a_secret():
    names = [name for catalogue in toolchains.catalogues() for name in catalogue]
    assert len(names) > 100
    assert [name for name in names if secrets.in_text(f"{name}=value", "Here")] == []


def test_real_logs_and_reports_raise_no_alarm(corpus):
    folders = ("watcher/real", "pybuda/data/netlists", "ttnn-perf/data", "other-compilers/data")
    paths = [path for folder in folders for path in (corpus / folder).rglob("*") if path.is_file()]
    assert len(paths) > 50
    assert [str(secret) for path in paths for secret in secrets.in_file(path, path.name)] == []


@pytest.mark.parametrize("opener", [open, gzip.open])
def test_the_line_is_right_anywhere_in_a_large_file(opener, tmp_path):
    lines = ["an ordinary line of a log, with a key and a token in it"] * 60_000
    planted = sorted(random.Random(2).sample(range(len(lines)), 30))
    for index in planted:
        lines[index] = f"password=value{index}"
    with opener(tmp_path / "log", "wt") as stream:
        stream.write("\n".join(lines))
    found = secrets.in_file(tmp_path / "log", "log")
    assert [each.place for each in found] == [f"log, line {index + 1:,}," for index in planted]
