"""Real errors against the facts of their index, and real healthy logs."""

import json

import pytest

import tilescope as ts

KINDS = {
    **{"clash": "cb-clash", "grow": "cb-too-large", "oom": "out-of-memory", "watcher-noc": "watcher-fault"},
    **dict.fromkeys(("cores-timeout", "eth-timeout", "fw-init", "device-timeout"), "timeout"),
    **{"fabric-sync": "link", "kernel-link": "program-size", "shard-count": "validation"},
    **dict.fromkeys(("pybuda-missing-file", "stale-kernels"), "other"),
}
OUR_NAMES = {"overlap": "short_by", "over": "short_by", "chip": "device", "shards": "parts"}
LABELS = (
    "op",
    "call_site",
    "loc",
    "from_type",
    "to_type",
    "device",
    "channel",
    "ms",
    "stage",
    "pcc",
    "atol",
    "file",
)
LABELS += ("atol_limit", "shards", "arch")


@pytest.fixture(scope="module")
def samples(corpus):
    folder = corpus / "evidence/data"
    entries = json.loads((folder / "index.json").read_text())["files"]
    return {folder / each["file"]: each for each in entries if each["file"].startswith("errors/")}


def problems_of(source):
    return ts.explain(source, ask_ttnn=False).to_json()["problems"]


def differences(problem, expected):
    facts = {name: "nan" if value != value else value for name, value in problem["facts"].items()}
    wrong = {
        name: (facts.get(OUR_NAMES.get(name, name)), value)
        for name, value in expected.items()
        if name != "error" and facts.get(OUR_NAMES.get(name, name)) != value
    }
    if "error" in expected and problem["kind"] != KINDS.get(expected["error"], expected["error"]):
        wrong["kind"] = problem["kind"]
    return wrong


def test_every_sample_gives_its_computed_facts(samples):
    checked = 0
    for path, entry in samples.items():
        if expected := entry.get("computed", {}).get("distinct_errors"):
            found = problems_of(path)
            if entry.get("model_labelled", {}).get("first_error"):
                assert found.pop(0)["facts"]["error"] == entry["model_labelled"]["first_error"]
            assert [differences(*pair) for pair in zip(found, expected, strict=True)] == [{}] * len(found), (
                path
            )
            for problem, facts in zip(found, expected, strict=True):
                short_by = next(
                    (facts[name] for name in ("overlap", "over", "short_by") if name in facts), None
                )
                assert problem["short_by_bytes"] == short_by, path
            checked += 1
    assert checked > 35


def test_every_sample_gives_its_labelled_facts(samples):
    for path, entry in samples.items():
        labels = entry.get("model_labelled", {})
        found = problems_of(path)
        first = found[0]
        if first["kind"] == "watcher-fault":
            assert labels["error"] == "watcher-noc"
            continue
        expected = {name: labels[name] for name in ("error", *LABELS) if name in labels}
        if expected.get("stage") == "firmware init":
            assert (expected.pop("stage"), first["cause"]) == ("firmware init", "firmware-init")
        assert differences(first, expected) == {}, path
        if "message" in labels:
            assert len(found) == 1 and labels["message"][:300] in first["quote"], path
            assert "does not know" not in first["message"] and first["remedies"], path
        if "devices" in labels:
            assert [row["device"] for row in found] == labels["devices"]
        if "core" in labels:
            assert first["facts"]["cores"] == [labels["core"]]
        if "ranks" in labels:
            assert [row["facts"]["ranks"][0] for row in found] == labels["ranks"]
        if "knob" in labels:
            assert first["knobs"] == {labels["knob"]: str(labels["least_value_if_unset"])}


def test_each_line_of_a_list_of_known_failures(samples):
    ((path, entry),) = [
        (path, each) for path, each in samples.items() if "per_line" in each.get("computed", {})
    ]
    lines = path.read_text().splitlines()
    for row in entry["computed"]["per_line"]:
        pairs = zip(problems_of(lines[row["line"] - 1] + "\n"), row["errors"], strict=True)
        assert [differences(*pair) for pair in pairs] == [{}], row


def test_no_healthy_log_yields_a_problem(corpus):
    """Every log and text of the corpus, but for the folders of failures and the few known to fail."""
    failing = ("errors/", "faults/", "watcher/real/", "-hang.", "-assert", "-noc-", "hang_", "_hang")
    failing += ("resblock-default/", "_failed_", "triage/verbose", "triage/single_script")
    paths = [path for pattern in ("*.log*", "*.txt*") for path in corpus.rglob(pattern)]
    healthy = [path for path in paths if not any(word in str(path.relative_to(corpus)) for word in failing)]
    healthy += [
        corpus / "watcher/real" / name
        for name in ("10_2024_t3000_idle_slice.log", "11_2024_wh_all_workers_idle.log")
    ]
    healthy = [path for path in healthy if "kernel_names" not in path.name]

    assert {path: found[0]["message"] for path in healthy if (found := problems_of(path))} == {}
    assert len(healthy) > 50


def test_a_database_of_the_same_run_names_the_tensors_in_the_way(corpus):
    folder = corpus / "evidence/data"

    (problem,) = ts.explain(folder / "errors/mock/cb_clash.log", folder / "db/clash.sqlite.gz").to_json()[
        "problems"
    ]

    found = [
        (each["address"], each["per_bank"], each["name"][-2:]) for each in problem["facts"]["in_the_way"]
    ]
    assert found == [(712_704, 262_144, "_6"), (974_848, 524_288, "_4")]
    assert problem["op"] == "Matmul_7"


def test_triage_output_in_a_bug_report_gives_its_suspects_before_the_time_out(corpus):
    folder = corpus / "evidence/data"
    triage = folder / "triage/hang_semaphore.csv.txt"
    report = f"It hangs.\n{(folder / 'errors/timeout_cascade.log').read_text()}\nThen:\n{triage.read_text()}"

    result = ts.explain(report).to_json()

    assert result["suspects"] == ts.explain(triage).suspects != []
    assert [row["role"] for row in result["problems"]] == ["cause", *["effect"] * 4]
    assert result["problems"][0]["kind"] == "hang"
