import io
import json
import random
import time
import zipfile
from contextlib import closing

import pytest

from pointsmith import Batch
from pointsmith.engine.history import recorder
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.jobs.loader import load_job
from pointsmith.journal import memory
from pointsmith.journal.commits import Commit
from pointsmith.journal.database import journal_path
from pointsmith.journal.journal import Journal
from pointsmith.records.batch import Records
from tests.support.history import PUSH, feed, now

pytestmark = pytest.mark.usefixtures("fakes")


@pytest.fixture
def journal(project):
    with closing(Journal(journal_path(project.store, "job"))) as journal:
        journal.start("job", memory.empty(), 0, {})
        yield journal


def record(writer, journal, batches, first):
    spans = []
    for batch in batches:
        spans.append(Span(batch, 0, len(batch), batch.times, first))
        first += len(batch)
    outcomes = [Outcome(Task(spans, 0), Records.concat([]), [])]
    commit = Commit(history=writer.addition(outcomes, b"", memory.empty(), with_messages=True))
    journal.commit(commit)
    journal.delivered(0, commit.number)
    return first


def kept(journal):
    return [each for period in journal.history.periods() for each in journal.history.messages(period)]


def test_messages_come_back_as_they_were_while_their_blocks_are_merged(project, journal, monkeypatch):
    monkeypatch.setattr("pointsmith.journal.history._BLOCK_ENTRIES", 7)
    chance, writer = random.Random(1), recorder.Recorder(load_job(project.job(source=PUSH)), journal)
    given, first = [], 1
    reader, read = None, []
    for number in range(60):
        batches = [
            Batch(
                payloads=[chance.randbytes(chance.randrange(9)) + b"\n\t" for _ in range(count)],
                origin="o",
                topic=f"t\t{number}\n",
                times=range(number * 10, number * 10 + count),
                keys=[b"\xff"] * count,
            )
            for count in chance.choices([1, 2, 3], k=2)
        ]
        first += chance.choice([0, 1000])
        given += [(batches[0], first), (batches[1], first + len(batches[0]))]
        first = record(writer, journal, batches, first)
        reader = reader or journal.history.messages(journal.history.periods()[0])
        read.append(next(reader))

    def plain(pairs):
        return [(list(each.payloads), each.topic, list(each.times), list(each.keys), at) for each, at in pairs]

    assert plain([*read, *reader]) == plain(kept(journal)) == plain(given)
    assert journal.database.value("SELECT count(*) FROM blocks") < 15


def test_no_credential_or_secret_is_kept(project, journal, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2-token")
    project.write("job/salt", "pepper-and-salt")
    sinks = [{"type": "influxdb", "url": "http://me:sinks-word@127.0.0.1:1", "database": "d"}]
    params = {"token": "${ENV.API_TOKEN}", "salt": "${FILE.salt}"}
    writer = recorder.Recorder(load_job(project.job(source=PUSH, params=params, sinks=sinks)), journal)
    headers = {"Authorization": "Basic abc", "Cookie": "abc", "X-Api-Key": "abc", "via": "hunter2-token", "site": "n"}
    harmless = dict.fromkeys(["author", "bypass", "code", "appId", "partition-key", "__key_schema_id"], "n")
    headers |= harmless | dict.fromkeys(["x-jwt", "x-jwt[0]", "Ocp-Apim-Subscription-Key", "X-Auth"], "abc")
    record(writer, journal, [Batch(payloads=[b"1"], origin="o", times=[1], headers=[headers])], 1)
    assert kept(journal)[0][0].headers == [{"via": "***", "site": "n"} | harmless]
    archive = zipfile.ZipFile(io.BytesIO(journal.database.value("SELECT files FROM revisions")))
    text = b"".join(map(archive.read, archive.namelist()))
    assert b"${ENV.API_TOKEN}" in text
    assert not [secret for secret in (b"hunter2", b"pepper", b"sinks-word") if secret in text]


def test_history_takes_at_most_half_of_the_journal_and_goes_first(project, journal):
    chance = random.Random(2)
    writer, first = recorder.Recorder(load_job(project.job(source=PUSH, journal={"size": "1MiB"})), journal), 1
    for number in range(200):
        first = record(writer, journal, [Batch(payloads=[chance.randbytes(10_000)], origin="o", times=[number])], first)
        writer.trim()
    times = [batch.times[0] for batch, _ in kept(journal)]
    assert 40 < len(times) < 60
    assert times == list(range(journal.history.start, 200))
    assert journal.has_room(200_000)
    assert 5 < len(kept(journal)) < 20


def test_the_records_of_a_reprocess_do_not_push_out_history(project, journal):
    chance, writer = random.Random(3), recorder.Recorder(load_job(project.job(source=PUSH)), journal)
    record(writer, journal, [Batch(payloads=[chance.randbytes(100_000)], origin="o", times=[1])], 1)
    journal.parts.add(Commit(author="a", messages=chance.randbytes(1_000_000)))
    assert journal.has_room(500_000) and len(kept(journal)) == 1


def test_old_messages_go_and_their_range_is_refused_with_the_oldest_time(project):
    job = project.job("app.WritePoint('v', input.Json['v'])", source=PUSH, history="500ms")
    start = now()
    feed(job, {"v": 1})
    time.sleep(1.6)
    feed(job, {"v": 2})
    project.job("app.WritePoint('v', 10 * input.Json['v'])", source=PUSH, history="1h")
    refusal = project.cli("run", job, "--reprocess", "--since", start, status=2).stderr
    oldest = refusal.split("The oldest time that it has is ")[1].rstrip(".\n")
    assert json.loads(project.cli("diff", job, "--since", oldest, "--format", "json", status=1).stdout)["messages"] == 1
    assert "history goes back no further" in project.cli("run", job, "--reprocess").stderr
    assert project.query("SELECT value FROM points ORDER BY 1") == [(1,), (20,)]


def test_turning_history_off_removes_it_and_leaves_a_gap_that_is_known(project):
    start = now()
    job = project.job(source=PUSH)
    feed(job, {"v": 1})
    feed(project.job(source=PUSH, history=0), {"v": 2})
    with closing(Journal(journal_path(project.store, "job"), read_only=True)) as journal:
        assert not kept(journal)
    feed(project.job(source=PUSH), {"v": 3})
    assert "does not go back that far" in project.cli("diff", job, "--since", start, status=2).stderr
    assert "no difference in 1 message" in project.cli("diff", job).stdout


@pytest.mark.parametrize("history", [0, "1d"])
def test_a_refresh_or_a_repaired_file_leaves_each_message_in_history_once(project, history):
    project.write("inbox/a.json", '[{"v": 1}, {"v": 2}, {"v" 3}, {"v": 4}]')
    job = project.job(source={"type": "file", "path": "../inbox/*", "each": ""}, history=history)
    project.cli("run", job, status=None)
    project.write("inbox/a.json", '[{"v": 1}, {"v": 2}, {"v": 3}, {"v": 4}]')
    project.cli("run", job)
    assert "no difference in 4 messages" in project.cli("diff", job).stdout
    project.cli("run", job, "--full-refresh")
    assert "no difference in 4 messages" in project.cli("diff", job, "--since", "1d").stdout
