"""However the bytes arrive, and wherever a run stops, each message comes once."""

import gzip
import io
import json
import pickle
import random

import pytest

from pointsmith import Limits
from pointsmith.reading.framing import Changed, Framing, Mark, batches, frame, unpack


class Trickle(io.RawIOBase):
    def __init__(self, data, chance):
        self._data, self._chance = io.BytesIO(data), chance
        self._most = chance.choice([1, 3, 20, 1000])

    def read(self, size):
        return self._data.read(self._chance.randint(1, self._most))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(unpack, "BLOCK", 1)


def value(chance, depth=0):
    match chance.randrange(3 if depth > 2 else 5):
        case 0:
            return chance.choice([0, -12, 1.5e-7, 123456, True, None, float("-inf")])
        case 1 | 2:
            return "".join(chance.choices('a"\\\n]},é😀 ', k=chance.randrange(6)))
        case 3:
            return [value(chance, depth + 1) for _ in range(chance.randrange(3))]
    return {f"k{index}": value(chance, depth + 1) for index in range(chance.randrange(3))}


def example(chance):
    """Settings, a file's bytes, and its messages."""
    kind = chance.choice(["lines", "document", "each", "each line"])
    indent = None if "line" in kind else chance.choice([None, 1])
    newline = chance.choice(["\n", "\r\n", "\n\n"])

    def texts():
        count = chance.randrange(6)
        return [json.dumps(value(chance), ensure_ascii=chance.random() < 0.5, indent=indent) for _ in range(count)]

    if "each" in kind:
        groups = [texts() for _ in range(chance.randint(1, 3))]
        messages = [text for group in groups for text in group]
        units = [f'{{"x":{json.dumps(value(chance))},"items":[{" , ".join(group)}],"z":1}}' for group in groups]
        settings = {"each": "/items", "keep": chance.choice([[], ["/x"], ["/z"]])}
    else:
        units = messages = [text if text[0] in "[{" else f"[{text}]" for text in texts()]
        settings = {}
    data = "".join(unit + newline for unit in units).encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"]))
    framing = Framing(format="lines" if "line" in kind else "document", **settings)
    return framing, data, [message.encode() for message in messages]


def framed(data, framing, mark, chance):
    stream = Trickle(data, chance)
    return frame(stream, framing, origin="in", name="in", limits=Limits(), reads_json=True, resume=mark)


@pytest.mark.parametrize("seed", range(10))
def test_any_cutting_into_reads_gives_the_same_messages_and_places(seed):
    chance = random.Random(seed)
    for _ in range(40):
        framing, data, messages = example(chance)
        first, second = (list(framed(data, framing, Mark(), chance)) for _ in range(2))
        assert [payload for batch in first for payload in batch.payloads] == messages
        assert [sequence for batch in first for sequence in batch.sequences] == list(range(len(messages)))
        assert not any(batch.faults for batch in first)
        assert first[-1].receipt.end == second[-1].receipt.end
        assert [at for batch in first for at in batch.places] == [at for batch in second for at in batch.places]


@pytest.mark.parametrize("seed", range(10))
def test_any_sequence_of_appends_and_stopped_runs_gives_each_message_once(seed):
    chance = random.Random(seed)
    for _ in range(40):
        framing, data, messages = example(chance)
        lines = [at for batch in framed(data, framing, Mark(), chance) if batch.unit == "line" for at in batch.places]
        seen, seen_lines, mark = [], [], Mark()
        for size in [*sorted(chance.choices(range(len(data) + 1), k=6)), len(data), len(data), None]:
            for batch in framed(data[:size], framing, mark, chance):
                extent = pickle.loads(pickle.dumps(batch.receipt)) if chance.random() < 0.5 else batch.receipt
                if extent.broken:
                    assert size < len(data) and extent.end.sequence == len(seen)
                    mark = extent.end
                    break
                count = len(batch) if size is None or chance.random() < 0.7 else chance.randint(0, len(batch))
                assert not batch.faults
                assert list(batch.sequences) == list(range(len(seen), len(seen) + len(batch)))
                seen += batch.payloads[:count]
                seen_lines += batch.places[:count] if batch.unit == "line" else []
                mark = extent.after(count)
                if count < len(batch):
                    break
        assert (seen, seen_lines) == (messages, lines)


@pytest.mark.parametrize("seed", range(5))
def test_any_change_before_the_mark_is_noticed_before_anything_is_yielded(seed):
    chance = random.Random(seed)
    for _ in range(60):
        framing, data, messages = example(chance)
        if not messages or not data.isascii():
            continue
        batch = chance.choice([batch for batch in framed(data, framing, Mark(), chance) if batch.payloads])
        mark = batch.receipt.after(chance.randint(1, len(batch)))
        at = chance.randrange(mark.size)
        changed = chance.choice([data[:at], data[:at] + b"#" + data[at + 1 :], data[:at] + b"7" + data[at:]])
        if changed[: mark.size] != data[: mark.size]:
            with pytest.raises(Changed):
                next(framed(changed, framing, mark, chance))


@pytest.mark.parametrize("seed", range(4))
def test_any_garbage_gives_messages_or_faults_and_never_an_exception(seed):
    chance = random.Random(seed)
    tokens = [*(bytes([byte]) for byte in b'{}[]":,1-e\n\r \\\xff\0\x1c'), b"\xef\xbb\xbf", b'"a"', b'{"a":[1,2]}']
    choices = [{}, {"each": ""}, {"each": "/a", "keep": ["/0"]}, {"as_array": True}, {"encoding": "utf-16"}]
    for _ in range(1000):
        stream = Trickle(b"".join(chance.choices(tokens, k=chance.randrange(9))), chance)
        batches = frame(
            stream,
            Framing(**chance.choice(choices)),
            origin="in",
            name=chance.choice(["in.json", "in.jsonl", "-"]),
            limits=Limits(message_size=chance.choice([4, 99])),
            reads_json=True,
            resume=chance.choice([None, Mark()]),
        )
        for batch in batches:
            assert len(batch) == len(batch.places) == len(batch.sequences)
            assert batch.receipt.after(len(batch) // 2).sequence <= batch.receipt.end.sequence


def test_a_small_file_with_one_object_is_framed_as_the_scanner_would(monkeypatch):
    chance, taken, lone_document = random.Random(1), [], batches.lone_document

    def described(data, shortcut):
        monkeypatch.setattr(batches, "lone_document", shortcut)
        found = framed(data, Framing(), Mark(), chance)
        return [(each.payloads, list(each.places), each.faults, each.receipt.start, each.receipt.end) for each in found]

    for _ in range(200):
        text = json.dumps({"a": value(chance)}, ensure_ascii=False, indent=chance.choice([None, 1]))
        data = (
            chance.choice(["", "", "", "\n", "\ufeff"]) + text + chance.choice(["", "\n", "\r\n ", "x", "\x1e"])
        ).encode()
        data = chance.choice([data, data, data, data[:-2], gzip.compress(data), gzip.compress(data)[:-3]])
        quick = described(data, lambda text: taken.append(lone_document(text)) or taken[-1])
        assert quick == described(data, lambda text: None), data
    assert 50 < sum(map(bool, taken)) < 150
