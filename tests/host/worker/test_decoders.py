"""Decoder classes, through whole jobs."""

import json
import threading
import time

import pytest

import pointsmith
from pointsmith.testing.contracts import DecoderContract
from tests.support import decoders
from tests.support.http import Reply, web_server


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    from pointsmith.registry.loading import Plugin, registry

    plugin = Plugin("words", "words", adds={"decoders": {"words": "tests.support.decoders:WordsDecoder"}})
    monkeypatch.setitem(registry()._owners["decoders"], "words", [plugin])
    monkeypatch.syspath_prepend(decoders.__file__.removesuffix("/tests/support/decoders.py"))


def words_job(project, url, script="app.ProcessJson()", **settings):
    source = {"type": "file", "path": "../inbox/*", "format": "lines"}
    process = {"script": "parser.py", "decode": {"type": "words", "url": url}}
    return project.job(script, source=source, process=process, samples="../samples", **settings)


def stored(project, name="word"):
    return [
        row[0]
        for row in project.query(
            f"SELECT coalesce(text, value::int::text) FROM points WHERE name = '{name}' ORDER BY time"
        )
    ]


class TestWords(DecoderContract):
    @pytest.fixture
    def decode(self):
        with web_server({"*": "word"}) as server:
            yield {"type": "words", "url": server.url}

    @pytest.fixture
    def messages(self):
        return [pointsmith.Message(payload=payload) for payload in (b"1", b"2 3", b"1")]


def test_state_and_what_was_fetched_outlast_the_run_and_the_server(project):
    with web_server({"/1": "one", "/2": "two"}) as server:
        job = words_job(project, server.url, "assert input.Json['word'] != 'two'\napp.ProcessJson()")
        project.write("inbox/a", "1\n2\n9\n9\n1 1\n")
        project.cli("run", job, status=3)
    assert server.targets == ["/1", "/2", "/9"]
    project.write("inbox/b", "1\n")
    project.cli("run", job)
    # The message that the script rejected was counted too, and the worker never had the address.
    assert (stored(project, "number"), stored(project, "address")) == (["1", "3", "4", "5"], [])
    assert "(state): not replayed" in project.cli("rejects", "replay", job, status=3).stderr


def test_past_messages_and_samples_need_no_server(project):
    with web_server({"/1": "one", "/2": "two"}) as server:
        job = words_job(project, server.url, history="1d")
        project.write("inbox/a", "1\n2\n")
        project.cli("run", job)
    project.cli("diff", job)
    project.cli("run", job, "--reprocess")
    assert (stored(project), stored(project, "number")) == (["one", "two"], ["1", "2"])
    project.cli("capture", job)
    words_job(project, "http://127.0.0.1:1/moved")
    project.cli("test", job)
    assert '{"word":"one","number":1' in project.cli("try", job).stderr


def test_an_outage_is_waited_out_with_no_reject_and_a_stop_ends_the_wait(project):
    with web_server({"*": Reply(status=503)}) as server:
        job = words_job(project, server.url, limits={"seconds": 2})
        project.write("inbox/a", "1\n")
        stop = threading.Event()

        def once_asked(times, action):
            while len(server.asked) < times:
                time.sleep(0.02)
            action()

        threading.Thread(target=once_asked, args=(2, stop.set)).start()
        with pytest.raises(pointsmith.PointsmithError, match="Stopped before the end"):
            pointsmith.run(job, stop=stop)
        # Five tries take longer than the time limit of a message.
        threading.Thread(
            target=once_asked, args=(len(server.asked) + 4, lambda: server.routes.update({"*": "one"}))
        ).start()
        assert pointsmith.run(job).rejected == 0
    assert stored(project) == ["one"]


def test_blocks_that_try_one_message_share_their_decoder(project):
    project.write("job/never.json", json.dumps({"required": ["absent"]}))
    with web_server({"*": "word"}) as server:
        block = {"script": "parser.py", "decode": {"type": "words", "url": server.url}}
        result = pointsmith.process(project.job(process=[block | {"schema": "never.json"}, block]), b"1", b"1")
    assert [record.value for record in result.records if record.name == "number"] == [1, 2]


@pytest.mark.parametrize(
    ("decode", "said"),
    [({"url": "x"}, "needs the decoder's name"), ({"type": "json", "url": "x"}, "url"), ("words", "url")],
)
def test_wrong_settings_are_named(project, decode, said):
    assert said in project.cli("check", project.job(process={"script": "parser.py", "decode": decode}), status=2).stderr


def test_a_corrected_address_is_asked_and_the_old_ones_copies_stay_its_own(project):
    with web_server({"/1": "wrong"}) as old, web_server({"/1": "right"}) as new:
        job = words_job(project, old.url, history="1d")
        project.write("inbox/a", "1\n")
        project.cli("run", job)
        project.cli("capture", job)
        [copies] = (project.folder / "samples").rglob("*.fetched.json")

        words_job(project, "http://127.0.0.1:1/moved", history="1d")
        project.cli("test", job, "--update")
        assert json.loads(copies.read_text()) == {f"{old.url} 1": "wrong"}

        words_job(project, new.url, history="1d")
        project.cli("run", job, "--reprocess")
        assert stored(project) == ["right"]
        project.cli("test", job, "--update")
        assert json.loads(copies.read_text()) == {f"{new.url} 1": "right"}


def test_a_block_never_uses_the_copy_of_another_blocks_server(project):
    addresses = {name: f"http://127.0.0.1:1/{name}" for name in "ab"}
    process = [
        {"topic": name, "script": "parser.py", "decode": {"type": "words", "url": url}}
        for name, url in addresses.items()
    ]
    job = project.job(source={"type": "mqtt", "host": "127.0.0.1", "topic": "#"}, process=process, samples="../samples")
    project.write("samples/one.fetched.json", json.dumps({f"{addresses['a']} 1": "of-a"}))
    sample = project.write("samples/one.raw", "1")
    assert "of-a" in project.cli("try", job, sample, "--topic", "a").stdout
    assert "no copy was kept" in project.cli("try", job, sample, "--topic", "b", status=1).stderr
