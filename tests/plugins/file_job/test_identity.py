"""Which file is which: new versions, rotations, moves, and files that others remove."""

import gzip
import json
import os
import random
import shutil
from hashlib import blake2b
from zlib import crc32

import pytest

from pointsmith import PointsmithError
from pointsmith_plugins.file_job import digests, moves
from tests.support.file_host import FileHost


@pytest.fixture
def host(tmp_path):
    return FileHost(tmp_path / "project")


def timed(*numbers):
    return "".join(f'{{"ts":{number}}}\n' for number in numbers)


def plain(*numbers):
    return "".join(f"[{number}]\n" for number in numbers)


def compress(path, name):
    path.with_name(name).write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def copy_and_truncate(path, name):
    shutil.copy(path, path.with_name(name))
    path.write_bytes(b"")


def rename(path, name):
    path.rename(path.with_name(name))


def move_project(host, how, name):
    how(host.folder, host.folder.with_name(name))
    host.folder = host.folder.with_name(name)


@pytest.mark.parametrize(
    ("new", "loaded"),
    [((1, 9, 3), (9,)), ((2, 3, 4), (4,)), ((4, 3, 2, 1), (4,)), ((1, 3), ()), ((2, 2, 1), (2,))],
    ids=["corrected", "overlapping", "newest first", "a line removed", "a line doubled"],
)
def test_of_a_new_version_only_what_is_new_is_loaded(host, new, loaded):
    host.write("in/a.jsonl", timed(1, 2, 3))
    host.run()
    host.write("in/a.jsonl", timed(*new))
    assert host.run() == timed(*loaded).split() and "a.jsonl has changed" in host.said
    assert host.run() == [] and not host.said


def test_a_correction_that_is_taken_back_is_new_again(host):
    for version, loaded in ((1, 2), (1, 2)), ((1, 9), (9,)), ((1, 2), (2,)):
        host.write("in/a.jsonl", timed(*version))
        assert host.run() == timed(*loaded).split()


def test_a_version_is_compared_across_stops_and_while_it_is_being_written(host):
    host.write("in/a.jsonl", timed(1, 2, 3))
    host.run()
    host.write("in/a.jsonl", "")
    assert host.run() == []
    host.append("in/a.jsonl", timed(2, 7, 2))
    assert host.run(most=1) + host.run(most=1) + host.run() == timed(7, 2).split()
    host.append("in/a.jsonl", timed(3, 8))
    assert host.run() == timed(8).split()


def test_equal_elements_under_another_envelope_are_new(host):
    host.settings |= {"each": "/rows", "keep": ["/site"]}
    for site, rows, loaded in ("a", (1, 2), (1, 2)), ("a", (2, 3), (3,)), ("b", (2, 3), (2, 3)):
        host.write("in/a.json", f'{{"site":"{site}","rows":[{",".join(timed(*rows).split())}]}}')
        assert host.run() == timed(*loaded).split()


def test_a_long_file_that_grew_over_several_runs_is_compared_whole(host):
    for start in range(0, 4500, 1500):
        host.append("in/a.jsonl", timed(*range(start, start + 1500)))
        host.run()
    host.write("in/a.jsonl", timed(-1, *range(1, 4501)))
    assert host.run() == timed(-1, 4500).split()


def test_digests_are_bounded_and_the_oldest_files_lose_theirs(host, monkeypatch):
    monkeypatch.setattr(digests, "MOST_IN_A_JOB", 5)
    for name in "abc":
        host.write(f"in/{name}.jsonl", timed(1, 2))
        host.run()
    assert sum(key.startswith("#digests") for key in host.saved) == 2
    host.write("in/c.jsonl", timed(2))
    assert host.run() == []
    host.write("in/a.jsonl", timed(2))
    assert host.run() == timed(2).split() and "is loaded from its start" in host.said


@pytest.mark.parametrize(
    ("rotate", "name"),
    [
        (rename, "a.jsonl.1"),
        (rename, "z.jsonl"),
        (compress, "a.jsonl.1.gz"),
        (compress, "a.jsonl-20250314.gz"),
        (compress, "a_1.jsonl.gz"),
        (compress, "old.jsonl.gz"),
        (copy_and_truncate, "a.jsonl.1"),
        (copy_and_truncate, "old.jsonl"),
    ],
)
@pytest.mark.parametrize("has_successor", [True, False])
def test_a_rotated_log_gives_its_unread_tail_once_and_in_order(host, rotate, name, has_successor):
    log = host.write("in/a.jsonl", plain(1, 2))
    seen = host.run()
    host.append("in/a.jsonl", plain(3, 4))
    rotate(log, name)
    if not has_successor:
        seen += host.run()
    host.append("in/a.jsonl", plain(5, 6))
    assert seen + host.run() + host.run() == plain(1, 2, 3, 4, 5, 6).split()


def test_logs_that_were_rotated_before_the_first_run_are_read_oldest_first(host):
    for name, number in ("a.jsonl.10.gz", 1), ("a.jsonl.2.gz", 2), ("a.jsonl.1", 3), ("a.jsonl", 4), ("b.jsonl", 5):
        host.write(f"in/{name}", (gzip.compress if name.endswith("gz") else bytes)(plain(number).encode()))
    assert host.run() == plain(1, 2, 3, 4, 5).split()


def test_a_run_between_the_copy_and_the_truncation_loads_nothing_twice(host):
    log = host.write("in/a.jsonl", plain(1))
    host.run()
    host.append("in/a.jsonl", plain(2))
    shutil.copy(log, log.with_name("a.jsonl.1"))
    assert host.run() == ["[2]"] and "rotation that is under way" in host.said
    log.write_text(plain(3))
    assert host.run() == ["[3]"]


def test_a_copy_that_stays_beside_its_original_is_another_file(host, monkeypatch):
    monkeypatch.setattr(moves, "_ROTATION_SECONDS", 0)
    host.write("in/a.jsonl", timed(1))
    host.run()
    host.write("in/a.jsonl.1", timed(1))
    host.write("in/b.jsonl", timed(1))
    assert host.run() == timed(1, 1).split()


def test_an_equal_file_that_follows_a_removed_one_is_another_file(host):
    for day in (1, 2, 3):
        shutil.rmtree(host.folder / "in", ignore_errors=True)
        os.utime(host.write(f"in/status-0{day}.json", timed(1)), (day, day))
        assert host.run() == timed(1).split()


@pytest.mark.parametrize("how", [os.rename, shutil.copytree, "restore"])
def test_a_project_in_another_place_loads_only_what_is_new(host, how):
    def restore(old, new):
        shutil.copytree(old, new, copy_function=shutil.copy)
        shutil.rmtree(old)

    for name, content in ("same", plain(1)), ("twin", plain(1)), ("grown", plain(2)), ("edited", timed(3, 4)):
        host.write(f"in/{name}.jsonl", content)
    host.run()
    move_project(host, restore if how == "restore" else how, "elsewhere")
    host.append("in/grown.jsonl", plain(5))
    host.write("in/edited.jsonl", timed(6, 4))
    assert host.run() + host.run() == (timed(6) + plain(5)).split()
    assert host.known == ["edited.jsonl", "grown.jsonl", "same.jsonl", "twin.jsonl"]


def test_a_removed_file_is_forgotten_and_its_stream_is_not_used_again(host):
    marks = []
    for _ in range(3):
        path = host.write("in/a.jsonl", plain(1))
        assert host.run() == ["[1]"]
        marks += host.marks
        path.unlink()
        host.run()
        assert list(host.saved) == ["#generation"]
    assert len(set(marks)) == 3


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_the_files_of_a_missing_folder_are_remembered(host, leaves_mount_point):
    host.write("in/a.jsonl", plain(1))
    host.run()
    (host.folder / "in").rename(host.folder / "away")
    if leaves_mount_point:
        (host.folder / "in").mkdir()
    for _ in range(2):
        host.run()
        host.now += 365 * 86_400
    (host.folder / "away").rename(host.folder / "in")
    assert host.run() == []


def test_a_folder_that_stays_away_for_months_is_forgotten_while_others_have_files(host):
    host.settings["recursive"] = True
    host.write("in/old/a.jsonl", plain(1))
    host.write("in/new/b.jsonl", plain(2))
    host.run()
    shutil.rmtree(host.folder / "in/old")
    for days, known in (0, ["a.jsonl", "b.jsonl"]), (89, ["a.jsonl", "b.jsonl"]), (2, ["b.jsonl"]):
        host.now += days * 86_400
        host.run()
        assert host.known == known


def test_a_file_that_the_path_no_longer_matches_is_remembered(host):
    host.write("in/a.jsonl", plain(1))
    host.run()
    host.settings["path"] = "in/b*"
    host.run()
    host.settings["path"] = "in"
    assert host.run() == []


def first_release_position(path, **more):
    content, status = path.read_bytes(), path.stat()
    count = content.count(b"\n")
    return {
        "stream": f"stream-of-{path.stem}",
        "mark": [len(content), crc32(content), count, len(content), count],
        "finished": True,
        "records": count,
        "revision": "first",
        "framing": [[None, None, False, True], None, FileHost(path).limits.message_size],
        "size": status.st_size,
        "modified": str(status.st_mtime_ns),
        "version": f"{status.st_ino}:{status.st_ctime_ns}",
        "identity": str(status.st_ino),
    } | more


def test_positions_of_the_first_release_follow_moves_and_gain_digests(host):
    paths = [host.write(f"in/{name}.jsonl", timed(1, 2)) for name in ("a", "b")]
    host.saved = {str(path): first_release_position(path) for path in paths}
    move_project(host, shutil.copytree, "elsewhere")
    assert host.run() == []
    host.write("in/a.jsonl", timed(2, 3))
    compress(host.folder / "in/b.jsonl", "b.jsonl.1.gz")
    assert host.run() == timed(3).split()


def test_digests_of_another_hash_are_taken_again(host, monkeypatch):
    path = host.write("in/a.jsonl", timed(1, 2))
    with monkeypatch.context() as patched:
        patched.setattr(digests, "xxh3_64_digest", lambda *_: bytes(8))
        host.run()
    host.saved[str(path)]["digested"] = True
    assert host.run() == []
    host.write("in/a.jsonl", timed(2, 3))
    assert host.run() == timed(3).split()


def test_a_file_that_the_first_release_was_about_to_delete_is_deleted(host):
    host.settings["delete"] = True
    os.utime(path := host.write("in/a.jsonl", plain(1)), (1, 1))
    host.saved = {str(path): first_release_position(path, doomed=True)}
    assert host.run() == [] and not path.exists()


def test_a_new_file_gets_the_stream_that_the_first_release_may_have_sent_to_a_sink(host):
    gone = host.write("in/gone.jsonl", plain(0))
    kept = host.write("in/kept.jsonl", plain(0))
    host.saved = {str(path): first_release_position(path) for path in (gone, kept)}
    path = host.write("in/new.jsonl", plain(1))
    gone.unlink()
    host.run()
    assert host.marks == [(blake2b(ascii([str(path), 0]).encode() + b"[1]", digest_size=12).hexdigest(), 0)]
    assert host.known == ["kept.jsonl", "new.jsonl"]


def test_check_lists_the_path_and_changes_nothing(host):
    host.settings["delete"] = True
    host.run(dry=True)
    with pytest.raises(PointsmithError, match="There is no file, folder or bucket"):
        host.source.check()
    path = host.write("in/a.jsonl", plain(1))
    assert host.source.check() == f"1 file at {path.parent}" and path.exists()


@pytest.mark.parametrize("seed", range(12))
def test_any_appends_rotations_edits_and_moves_give_each_message_once(host, seed):
    """The log's messages have no time, so only its position keeps them single. The export's have their own."""
    chance, numbers = random.Random(seed), iter(range(1, 10**6))
    export, logged, exported, loaded, marks = [], [], set(), [], {}

    def run(**options):
        messages = host.run(**options)
        assert not host.failures and not host.faults
        if not options.get("kill"):
            loaded.extend(messages)
            for batch in host.batches:
                for sequence, payload in zip(batch.sequences, batch.payloads, strict=True):
                    if payload.decode() in messages:
                        assert marks.setdefault((batch.stream, sequence), payload) == payload

    def append():
        logged.extend(added := [next(numbers) for _ in range(chance.randrange(1, 4))])
        host.append("in/app.jsonl", plain(*added))

    def rotate():
        folder = host.folder / "in"
        for number in (4, 3, 2, 1):
            if number == 4 and any(folder.glob("app.jsonl.4*")):
                run()
                next(folder.glob("app.jsonl.4*")).unlink()
            elif (old := folder / f"app.jsonl.{number}").exists():
                compress(old, f"app.jsonl.{number + 1}.gz")
            elif (old := folder / f"app.jsonl.{number}.gz").exists():
                rename(old, f"app.jsonl.{number + 1}.gz")
        how = chance.choice([rename, compress, copy_and_truncate])
        how(folder / "app.jsonl", "app.jsonl.1.gz" if how is compress else "app.jsonl.1")
        append()

    def edit():
        del export[: chance.randrange(3)]
        for _ in range(chance.randrange(1, 4)):
            export.insert(chance.randrange(len(export) + 1), next(numbers))
        exported.update(export)
        host.write("in/export.jsonl", timed(*export))
        run(most=chance.choice([1, 2, None]))
        run()

    def move():
        move_project(host, chance.choice([os.rename, shutil.copytree]), f"place-{next(numbers)}")

    def stop_early():
        run(most=chance.randrange(1, 4), kill=chance.choice([None, "commit"]))

    append()
    for _ in range(40):
        chance.choice([append, append, rotate, edit, move, run, stop_early])()
    run()
    assert [message for message in loaded if message[0] == "["] == plain(*logged).split()
    assert sorted(json.loads(message)["ts"] for message in loaded if message[0] == "{") == sorted(exported)
    assert set(host.known) == set(os.listdir(host.folder / "in"))
