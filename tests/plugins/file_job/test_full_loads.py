"""A full load replaces a table only with what it could really find."""

import gzip
import shutil

import pytest

ROWS = [{"v": 1}, {"v": 2}]


def job_for(project, **source):
    source = {"type": "file", **source}
    return project.job("app.WriteRow('t', input.Json)", source=source, targets={"t": {"mode": "replace"}})


@pytest.fixture
def loaded(project):
    project.write_lines("inbox/a.jsonl", ROWS)
    project.cli("run", job_for(project, path="../inbox/*.jsonl"))
    return project


@pytest.mark.parametrize(
    "source",
    [
        {"path": "../inbx/*.jsonl"},
        {"path": "../inbx/**/*.jsonl"},
        {"path": "../inbox/*.jsnol"},
        {"path": "../*/dayly/*.jsonl"},
        {"path": '../inbx/${TIME("now", "yyyy")}.jsonl'},
        {"path": ["../other/*", "../inbx/*"]},
        {"path": "../${ITEM}/*", "item_list": ["other", "inbx"]},
        {"path": "../${ITEM}/*", "item_list": {"file": "absent.txt"}},
    ],
)
def test_a_path_that_leads_nowhere_is_an_error_and_the_old_rows_stay(loaded, source):
    loaded.write_lines("other/b.jsonl", [{"v": 3}])
    loaded.cli("run", job_for(loaded, **source), status=1)
    assert loaded.query("SELECT v FROM t ORDER BY v") == [(1,), (2,)]


def test_a_folder_that_is_gone_is_named_and_an_empty_one_empties_the_table(loaded):
    shutil.rmtree(inbox := loaded.folder / "inbox")
    assert f"no folder or bucket {inbox}" in loaded.cli("run", "job", status=1).stderr
    inbox.mkdir()
    loaded.cli("run", "job")
    assert loaded.query("SELECT v FROM t") == []


def test_packed_standard_input_is_read_and_must_be_whole(loaded):
    packed = gzip.compress(b'{"v": 3}\n')
    loaded.cli("run", "job", "--input", "-", stdin=packed[:-8], status=1)
    assert loaded.query("SELECT count(*) FROM t") == [(2,)]
    loaded.cli("run", "job", "--input", "-", stdin=packed)
    assert loaded.query("SELECT v FROM t") == [(3,)]
