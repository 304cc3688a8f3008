import gzip

import pandas as pd
import pytest

from tilescope.errors import InputError
from tilescope.model.report import Reader, Report
from tilescope.readers.opening import read_paths, resolve


def reader(mark, **columns):
    def read(paths, options):
        if any(path.name.startswith("broken") for path in paths):
            raise InputError("is cut off.", path=paths[0])
        return Report(ops=pd.DataFrame(columns))

    return Reader(f"{mark} files", lambda head, path: head.startswith(mark), read)


READERS = [
    reader("accuracy", name=["b"], pcc=[0.5], cycles=[7]),
    reader("speed", name=["a", "b"], cycles=[1, 2]),
    reader("other", name=["z"]),
]


def folder(tmp_path, **files):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def test_files_are_known_by_content_and_joined_by_name_with_the_earlier_reader_winning(tmp_path):
    files = folder(tmp_path, x=gzip.compress(b"speed"), y="accuracy".encode("utf-16"), z=b"unrelated")
    report = read_paths([files], READERS)
    assert report.ops[["name", "cycles", "pcc"]].fillna(-1).values.tolist() == [["a", 1, -1], ["b", 7, 0.5]]
    assert report.warnings == []


def test_files_with_no_op_in_common_are_reported(tmp_path):
    report = read_paths([folder(tmp_path, x=b"speed", y=b"other")], READERS)
    assert "do not seem to belong together" in report.warnings[0]


def test_a_broken_file_in_a_folder_is_a_warning_but_named_outright_an_error(tmp_path):
    files = folder(tmp_path, broken=b"accuracy", x=b"speed")
    report = read_paths([files], READERS)
    assert (list(report.ops["name"]), report.warnings) == (["a", "b"], [f"{files / 'broken'}: is cut off."])
    with pytest.raises(InputError, match="is cut off"):
        read_paths([files / "broken", files / "x"], READERS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\x7fELF\0\0", "is a binary file"),
        (b"hello", "opens: accuracy files; speed"),
        (b"PK\x03\x04\0\0xl/workbook.xml", "Save it as CSV"),
        (b"ARCH: wormhole_b0, CHIP_FREQ[MHz]: 1000\n", "per-core log"),
        (b"Total % [%],Op Code\n", "tt-perf-report's stacked summary"),
        (b'```json\n{"a": 1}\n```', "Remove that line, and the one"),
        (b'// mine\n{"a": 1}', "comment before its JSON"),
    ],
)
def test_an_unknown_file_is_told_apart(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_paths([folder(tmp_path, x=content) / "x"], READERS)


def test_a_missing_path_or_recording_is_named():
    with pytest.raises(InputError, match="nowhere: no such file"):
        resolve("nowhere")
    with pytest.raises(InputError, match="bundled ones are: example:wormhole-hang"):
        resolve("example:nothing")


def test_an_empty_path_is_not_the_working_folder():
    with pytest.raises(InputError, match="No path was given"):
        resolve("")
