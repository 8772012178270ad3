"""A file is read once: what is skipped, what resumes, and what is read again."""

import gzip
import os
import pickle
import random
import time

import pytest

from pointsmith import Limits
from pointsmith.kit.files import storage
from pointsmith_plugins.file_job.position import Position
from tests.support.file_host import FileHost


@pytest.fixture(params=["just written", "long settled"])
def host(request, tmp_path, monkeypatch):
    """Files that were just written are compared by content, and older ones by their stamps."""
    if request.param == "long settled":
        monkeypatch.setattr(storage, "time_ns", lambda: time.time_ns() + 10**10)
    else:
        monkeypatch.setattr(storage, "_is_fresh", lambda changed: True)
    return FileHost(tmp_path)


def rewrite_in_disguise(path, content):
    """The same size and modification time."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_an_unchanged_file_is_skipped_even_if_touched(host):
    path = host.write("in/a.json", "[1] [2]")
    assert host.run() == ["[1]", "[2]"]
    assert host.run() == [] and host.skipped == {"unchanged files": 1}
    os.utime(path, (1, 1))
    assert host.run() == [] and host.skipped == {"unchanged files": 1}


def test_a_settled_file_is_not_even_opened(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "time_ns", lambda: time.time_ns() + 10**10)
    host = FileHost(tmp_path)
    host.write("in/a.json", "[1]")
    host.run()
    monkeypatch.setattr(storage.Local, "open", None)
    assert host.run() == []


@pytest.mark.parametrize(("name", "pack"), [("a.jsonl", bytes), ("a.log", bytes), ("a.jsonl.gz", gzip.compress)])
def test_a_grown_file_goes_on_in_the_same_stream(host, name, pack):
    host.write(f"in/{name}", pack(b"[1]\n\n[2]\n"))
    host.run()
    stream = host.marks[0][0]
    host.append(f"in/{name}", pack(b"[3]\n"))
    assert host.run() == ["[3]"]
    assert host.marks == [(stream, 2)] and list(host.batches[0].places) == [4]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_a_rewritten_file_is_read_again_in_a_new_stream(host, name):
    path = host.write(f"in/{name}", "[1]\n[2]\n")
    host.run()
    streams = {host.marks[0][0]}
    for content in ("[1]\n[3]\n", "[1]\n[2]\n"):
        rewrite_in_disguise(path, content)
        assert host.run() == content.split()
        streams.add(host.marks[0][0])
    assert len(streams) == 3


def test_a_number_that_gains_a_digit_is_a_new_message(host):
    host.write("in/a.json", "12")
    host.run()
    host.append("in/a.json", "3")
    assert host.run() == ["123"]


def test_a_whole_file_that_grew_is_read_again(host):
    host.settings["format"] = "whole"
    host.write("in/a.txt", "one")
    host.run()
    host.append("in/a.txt", " two")
    assert host.run() == ["one two"]


def test_a_last_line_is_read_only_once_it_is_whole(host):
    host.write("in/a.jsonl", '[1]\n{"v":')
    assert host.run() == ["[1]"] and "unfinished last line (line 2)" in host.said
    assert host.run() == [] and "unfinished last line" in host.said and not host.faults
    host.append("in/a.jsonl", "2}")
    assert host.run() == ['{"v":2}'] and not host.said
    host.append("in/a.jsonl", "\n[3]\n")
    assert host.run() == ["[3]"] and list(host.batches[0].places) == [3]


def test_a_run_stopped_inside_a_batch_resumes_at_the_repaired_line(host):
    host.write("in/a.jsonl", '[1]\n{"v":\n[3]\n')
    assert host.run(most=1) == ["[1]"]
    host.write("in/a.jsonl", '[1]\n{"v":2}\n[3]\n')
    assert host.run() == ['{"v":2}', "[3]"]


def test_a_broken_file_is_rejected_once_and_resumes_when_repaired(host):
    host.settings["each"] = "/items"
    host.write("in/a.json", '{"items":[[1],[2],oops,[4]]}')
    assert host.run() == ["[1]", "[2]"] and len(host.faults) == 1
    fault = host.marks[-1]
    assert host.run() == [] and not host.faults and "until it is repaired: invalid JSON at line 1" in host.said
    host.write("in/a.json", '{"items":[[1],[2],[3],[4]]}')
    assert host.run() == ["[3]", "[4]"] and host.marks[0] == fault


@pytest.mark.parametrize(
    ("content", "wrong", "right"),
    [
        (b'{"rows":[["\xc3\xa9"]]}', {"each": "/items"}, {"each": "/rows"}),
        (b'["\xe9"]', {}, {"encoding": "latin-1"}),
    ],
)
def test_a_file_that_gave_nothing_is_tried_again_when_the_settings_change(host, content, wrong, right):
    host.write("in/a.json", content)
    host.settings |= wrong
    assert host.run() == [] and host.faults
    fault = host.marks[0]
    host.settings |= right
    assert host.run() == ['["é"]'] and host.marks == [fault]


def test_a_file_past_the_limit_is_read_when_the_limit_is_raised(host):
    host.write("in/a.json", "[1] [22222222]")
    host.limits = Limits(message_size=5)
    assert host.run() == ["[1]"] and "limits.message_size" in host.faults[0]
    host.limits = Limits()
    assert host.run() == ["[22222222]"]


def test_a_run_that_saved_no_position_is_repeated_with_the_same_marks(host):
    host.write("in/a.jsonl", "[1]\n")
    host.write("in/b.json", "[1]")
    host.run(kill="commit")
    first = host.marks
    host.append("in/a.jsonl", "[2]\n")
    host.run()
    assert [host.marks[0], host.marks[2]] == first and first[0] != first[1]


def test_rotated_logs_are_not_read_twice(host):
    log, seen = host.write("in/app.jsonl", "[0]\n"), []
    for round_ in (1, 2, 3):
        seen += zip(host.run(), host.marks, strict=True)
        host.append("in/app.jsonl", f"[{round_}]\n")
        for number in range(round_ - 1, 0, -1):
            log.with_name(f"app.jsonl.{number}").rename(log.with_name(f"app.jsonl.{number + 1}"))
        log.rename(log.with_name("app.jsonl.1"))
        host.write("in/app.jsonl", "[0]\n")
        seen += zip(host.run(most=1), host.marks, strict=False)
    seen += zip(host.run(), host.marks, strict=True)
    assert sorted(message for message, _ in seen) == ["[0]"] * 4 + ["[1]", "[2]", "[3]"]
    assert len({mark for _, mark in seen}) == 7


def test_an_inode_that_is_used_again_does_not_bring_an_old_position_with_it(host):
    path = host.write("in/b.jsonl", "[1]\n")
    gone = host.write("in/c.jsonl", "[0]\n")
    host.run()
    gone.write_text("[1]\n[2]\n")
    gone.rename(path)
    assert host.run() == ["[2]"]
    host.append("in/b.jsonl", "[3]\n")
    assert host.run() == ["[3]"]


def test_a_copy_or_link_under_another_name_is_another_file(host):
    path = host.write("in/a.json", "[1]")
    host.run()
    host.write("in/copy.json", "[1]")
    os.link(path, path.with_name("link.json"))
    assert host.run() == ["[1]", "[1]"]


def test_a_dry_run_and_a_full_load_leave_nothing_out(host):
    host.write("in/a.json", "[1]")
    assert host.run(dry=True) == host.run() == host.run(from_start=True) == ["[1]"]


def test_ignore_unchanged_false_reads_everything_on_each_run(host):
    host.settings["ignore_unchanged"] = False
    host.write("in/a.json", "[1] [2]")
    assert host.run(most=1) + host.run() == host.run() == ["[1]", "[2]"]


def test_ignore_unchanged_mtime_trusts_size_and_time(host):
    host.settings["ignore_unchanged"] = "mtime"
    path = host.write("in/a.json", "[1]")
    host.run()
    rewrite_in_disguise(path, "[2]")
    assert host.run() == []
    os.utime(path, (1, 1))
    assert host.run() == ["[2]"]


def test_reprocess_rewinds_only_what_still_has_its_contents(host):
    for name in ("grown", "kept", "gone", "rewritten"):
        host.write(f"in/{name}.jsonl", f'"{name}"\n')
    host.run()
    _, grown, kept, _ = (stream for stream, _ in host.marks)
    host.append("in/grown.jsonl", '"more"\n')
    host.write("in/rewritten.jsonl", '"other"\n')
    (host.folder / "in/gone.jsonl").unlink()
    assert host.run(reprocess=True) == ['"grown"', '"more"', '"kept"', '"other"']
    assert host.rewound == [grown, kept] and host.marks[:3] == [(grown, 0), (grown, 1), (kept, 0)]


def test_skipping_what_an_older_script_handled_points_to_reprocess(host):
    host.write("in/a.json", "[1]")
    host.run()
    host.revision = "second"
    for _ in range(2):
        assert host.run() == [] and "--reprocess" in host.said
    host.run(reprocess=True)
    assert host.run() == [] and not host.said


def test_another_process_can_read_and_send_back_positions_without_payloads(host):
    host.write("in/a.jsonl", '["secret"]\n["second"]\n["third"]\n')
    host.run(dry=True)
    receipt = host.batches[0].receipt
    sent = pickle.dumps(receipt)
    assert b"second" not in sent and pickle.loads(sent).position(1, 3).mark.size == 11
    reader = pickle.loads(pickle.dumps(host.source.reader(host)))
    (batch,) = reader.read(receipt.listed, pickle.loads(sent).position(2, 3))
    assert batch.payloads == [b'["third"]']
    assert next(reader.read(receipt.listed, Position())).stream == batch.stream == host.marks[0][0]


@pytest.mark.parametrize("seed", range(6))
def test_any_appends_stops_and_kills_give_a_transactional_sink_each_message_once(host, seed):
    chance = random.Random(seed)
    unwritten = {name: "".join(f'["{name}",{number}]\r\n' for number in range(30)) for name in ("a", "b")}
    expected, stored = sorted("".join(unwritten.values()).split()), {}
    host.write("in/a.jsonl", "")
    while True:
        name, size = chance.choice("ab"), chance.randrange(60)
        host.append(f"in/{name}.jsonl", unwritten[name][:size])
        unwritten[name] = unwritten[name][size:]
        is_last = not any(unwritten.values())
        options = {} if is_last else {"most": chance.choice([None, 1, 3]), "kill": chance.choice([None, "commit"])}
        for message, mark in zip(host.run(**options), host.marks, strict=False):
            assert stored.setdefault(mark, message) == message
        if is_last:
            break
    assert sorted(stored.values()) == expected


def test_a_file_is_the_same_one_through_a_symbolic_link(host):
    path = host.write("in/b.jsonl", "1\n")
    os.symlink(path, path.with_name("a-latest.jsonl"))
    os.symlink(path.parent, host.folder / "linked")
    assert host.run() == ["1"]
    host.settings["path"] = "linked"
    assert host.run() == []
    host.write("in/b.jsonl", "1\n2\n")
    assert host.run() == ["2"]
    host.settings["path"] = "in"
    assert host.run() == []


@pytest.mark.parametrize("output", ["out.jsonl", "out.parquet"])
def test_a_job_does_not_read_its_own_output(project, output):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    sinks = [{"type": "store"}, {"type": "file", "path": f"../inbox/{output}"}]
    job = project.job(source={"type": "file", "path": "../inbox/**"}, sinks=sinks)
    project.cli("run", job)
    assert "files that this job writes" in project.cli("run", job).stderr
    assert project.query("SELECT name FROM points") == [("v",)]
