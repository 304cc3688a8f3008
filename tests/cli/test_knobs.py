from support.in_process import tilescope, tilescope_json


def test_list_gives_every_knob_with_its_toolchain_and_mark():
    status, result = tilescope_json("knobs", "list", "--json")
    rows = {row["name"]: row for row in result["knobs"]}
    assert (status, sum(row["toolchain"] == "pybuda" for row in rows.values())) == (0, 297)
    assert (rows["TILESCOPE_FIDELITY"]["golden"], rows["TT_BACKEND_TIMEOUT"]["golden"]) == (True, False)


def test_list_searches_names_and_help():
    listed = tilescope("knobs", "list", "stable", "softmax").stdout
    assert "PYBUDA_DISABLE_STABLE_SOFTMAX  switch, default off" in listed
    assert "(no effect)" in listed and "2 knobs." in listed


def test_check_reads_a_file_under_set_and_unset(tmp_path):
    script = tmp_path / "run.sh"
    script.write_text("export PYBUDA_RIBBON2=1\nPYBUDA_OP_PERF=1 python demo.py\n")
    arguments = script, "--set", "PYBUDA_OP_PERF=true", "--unset", "PYBUDA_RIBBON2"
    status, result = tilescope_json("knobs", "check", "--json", *arguments)
    assert (status, [(row["knob"], row["level"]) for row in result["problems"]]) == (
        1,
        [("PYBUDA_OP_PERF", "warning")],
    )
    assert result["warnings"] == [f"{script}, line 2: skipped `python demo.py`: it is not a setting."]


def test_a_note_is_no_finding_but_the_golden_preset_makes_it_one():
    assert tilescope("knobs", "check", "-", input="PYBUDA_AMP_LEVEL=2").returncode == 0
    done = tilescope("knobs", "check", "--golden", "--set", "PYBUDA_AMP_LEVEL=2")
    assert (done.returncode, "acts as level 1 here" in done.stdout) == (1, True)


def test_given_nothing_it_checks_the_shell_and_shows_no_other_value(monkeypatch):
    monkeypatch.setenv("PYBUDA_DISABLE_OP_FUSING", "0")
    monkeypatch.setenv("PYBUDA_AMP_LEVL", "secret")
    status, result = tilescope_json("knobs", "check", "--json")
    assert (status, {row["knob"] for row in result["problems"]}) == (
        1,
        {"PYBUDA_DISABLE_OP_FUSING", "PYBUDA_AMP_LEVL"},
    )
    assert "secret" not in str(result)


def test_a_missing_file_or_toolchain_is_bad_input():
    for arguments in (["check", "--knobs", "nowhere.env"], ["list", "--toolchain", "nowhere"]):
        done = tilescope("knobs", *arguments)
        assert (done.returncode, "nowhere" in done.stderr) == (2, True)
