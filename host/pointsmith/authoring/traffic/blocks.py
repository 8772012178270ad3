"""Drafts a `process` block, a script, a schema and a sample for each kind of message."""

import re
import sys
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.authoring.capture.shapes import fields_in
from pointsmith.authoring.drafts import draft_process
from pointsmith.authoring.guesses import Certainty, FromTopic, Guess, guess_fields, pointer_to
from pointsmith.authoring.guesses.values import at
from pointsmith.authoring.notes import describe_guess, literal
from pointsmith.authoring.parsers import draft_parser, draft_text_parser
from pointsmith.authoring.schemas import generate_schema, schema_text
from pointsmith.authoring.senml import is_senml
from pointsmith.authoring.traffic.formats import SCRIPT, Recognised, find_formats
from pointsmith.authoring.traffic.kinds import Kind, find_kinds
from pointsmith.authoring.traffic.payloads import WORD, Form, recognise
from pointsmith.authoring.traffic.topics import ANY, is_like_an_id, names_no_device
from pointsmith.base.errors import PointsmithError, counted, encodable, shorten
from pointsmith.reading.references import ESCAPE
from pointsmith.worker.plan import topic_matches

_MOST_KINDS = 30
_MOST_GUESSED = 2000
_FEWEST_SAVED, _MOST_SAVED = 3, 10


@dataclass
class TrafficDraft:
    blocks: list[dict[str, Any]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    """The scripts and schemas, by name."""
    samples: dict[str, list[Batch]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    plain: list[Batch] = field(default_factory=list)
    """The messages that need no decoder's settings or state, and so can be tried in any selection."""


def draft_traffic(messages: Sequence[Batch]) -> TrafficDraft:
    """From messages that have their times, a batch each."""
    formats, plain = find_formats(messages)
    kinds = find_kinds(recognise(message) for message in plain if message.payloads[0] and not message.faults)
    if not (kinds or formats):
        example = messages[0].faults.get(0) or repr(shorten(messages[0].payloads[0].decode(errors="replace")))
        raise PointsmithError(f"None of the {counted(len(messages), 'message')} can be read. The first: {example}")
    draft = TrafficDraft(plain=plain)
    if len(kinds) > _MOST_KINDS:
        kept = sorted(range(len(kinds)), key=lambda number: -len(kinds[number].payloads))[:_MOST_KINDS]
        draft.notes.append(
            f"Of {len(kinds):,} kinds of message, the commonest {_MOST_KINDS} get a block. Narrow the filter."
        )
        kinds = [kinds[number] for number in sorted(kept)]
    for kind in kinds:
        name = _name(kind, draft.samples)
        script, schema = ("parser.py", "schema.json") if len(kinds) == 1 else (f"{name}.py", f"{name}.schema.json")
        kind, texts, notes = _draft(kind)
        topics = _filters(kind, kinds)
        block = {"topic": topics[0] if len(topics) == 1 else topics} if any(topics) else {}
        block |= {"decode": decode} if (decode := kind.payloads[0].decode) else {}
        for setting, file in ("schema", schema), ("script", script):
            if setting in texts:
                block[setting], draft.files[file] = file, texts[setting]
        draft.blocks.append(block if texts else block | {"type": "skip"})
        draft.samples[name] = _sample(kind)
        seen = f"{counted(len(kind.payloads), 'message')} on {counted(len(kind.topics), 'topic')}"
        draft.notes += [f"{shorten(', '.join(topics))}: {seen}, for {block.get('script', 'a skip block')}"]
        draft.notes += [f"  {note}" for note in notes]
    for found in formats:
        _add_format(draft, found)
    return draft


def _add_format(draft: TrafficDraft, found: Recognised) -> None:
    """Its block comes last, since its filter may be wider than the others'."""
    topics = [topic.replace("${", ESCAPE) for topic in found.topics]
    block: dict[str, Any] = {"topic": topics[0] if len(topics) == 1 else topics} if all(topics) else {}
    name = f"{found.name}_messages"
    if found.needs_script:
        decode = {"type": found.name, **found.settings} if found.settings else found.name
        block, draft.files[f"{name}.py"] = block | {"decode": decode, "script": f"{name}.py"}, SCRIPT
    else:
        block |= {"type": found.name, **found.settings}
    draft.blocks.append(block)
    where = shorten(", ".join(topics)) or found.messages[0].origin
    draft.notes.append(f"{where}: {counted(len(found.messages), 'message')} in {found.name}")
    if found.settings:  # They are guesses, so nothing is decoded or fetched by them.
        names = ", ".join(f"`{name}`" for name in found.settings)
        draft.notes.append(f"  Correct the decoder's {names}. After a run, `pointsmith capture` saves samples.")
    elif some := [replace(each, retained=False) for each in found.messages if each.payloads[0] and not each.faults]:
        draft.samples[name] = some[:_MOST_SAVED]


def _draft(kind: Kind) -> tuple[Kind, dict[str, str], list[str]]:
    """The kind as it is used, the texts of its `script` and `schema`, and what was guessed."""
    if kind.form is Form.BINARY:
        return kind, {}, ["These are binary. To read them, give the block a script and `decode: bytes`, or a decoder."]
    if kind.form in (Form.WORD, Form.TEXT):
        from_topic, is_word = _from_topic(kind), kind.form is Form.WORD
        words = ", ".join(literal(shorten(text, 30)) for text in list({e.data.strip(): 0 for e in kind.payloads})[:3])
        note = f"These are {'status words' if is_word else 'plain text'}, such as {words}. Each becomes a text point."
        texts = {"script": draft_text_parser(from_topic, note)}
        # Without a schema, it would also take the broken JSON that earlier blocks refuse.
        texts |= {"schema": schema_text({"type": "string", "pattern": WORD if is_word else r"^\s*[^\s{\[]"})}
        return kind, texts, [note, *filter(None, [from_topic.note])]
    every = [payload.data for payload in kind.payloads]
    if is_senml(every):
        process = draft_process(every)
        return kind, {"script": process.parser, "schema": process.schema}, process.notes
    some = kind.payloads[:_MOST_GUESSED]
    senders = [(payload.message.topic, *payload.message.keys) for payload in some]
    kind, guess = _with_device(kind, guess_fields([payload.data for payload in some], senders=senders))
    schema = generate_schema(every, required=[*guess.required, *[pointer_to(kind.mark)] * bool(kind.mark)])
    notes = [f"Its schema requires {pointer_to(kind.mark)}, which the other kinds lack."] * bool(kind.mark)
    return (
        kind,
        {"script": encodable(draft_parser(guess)), "schema": schema_text(schema)},
        notes + describe_guess(guess),
    )


def _with_device(kind: Kind, guess: Guess) -> tuple[Kind, Guess]:
    """The topic names the device, unless the messages do so more finely, as a gateway's do."""
    if guess.device and kind.device is not None:
        by_level = defaultdict(set)
        for payload in kind.payloads:
            if (device := at(payload.data, guess.device.keys)) is not None:
                by_level[payload.message.topic.split("/")[kind.device]].add(str(device))
        is_finer = any(len(devices) > 1 for devices in by_level.values())
        is_firm = guess.device.certainty is not Certainty.UNSURE
        if any(devices != {level} for level, devices in by_level.items()):
            if is_finer or (is_firm and len(by_level) == 1):
                levels = list(kind.levels)
                first, *others = kind.names_at(kind.device)
                levels[kind.device] = ANY if others or is_like_an_id(first) else first
                kind = replace(kind, levels=tuple(levels), device=None)
            else:
                guess = replace(guess, device=None)  # It stays, as a point.
    from_topic = _from_topic(kind)
    keys = [payload.message.keys[0] if payload.message.keys else None for payload in kind.payloads]
    if not (from_topic.device or guess.has("device")) and all(key and key.isascii() for key in keys):
        verdict = "Likely: it recurs" if len(set(keys)) < len(keys) else "Unsure: none is in two samples"
        note = f"Guessed: the device is the message's key, such as {literal(shorten((keys[0] or b'').decode(), 40))}."
        if len(set(keys)) < max(len(keys), 20):  # Or it is the message's own id.
            from_topic = replace(from_topic, device="input.Key", note=f"{note} {verdict}.")
    return kind, replace(guess, from_topic=from_topic)


def _from_topic(kind: Kind) -> FromTopic:
    """Every level that may vary is a part of the series, so that two topics never write to the same one."""
    levels, device = kind.levels, kind.device
    varying = [at for at, level in enumerate(levels) if level == ANY and at != device]
    if kind.form is Form.DOCUMENT:
        in_name = [at for at in varying if device is not None and at > device]
    elif device is None:
        in_name = [len(levels) - 1]
    else:
        in_name = [*range(device + 1, len(levels))] or [*range(1, device)][-1:]
    prefix = [f"levels[{at}]" if levels[at] == ANY else literal(levels[at]) for at in in_name if levels[at]]
    tags = {f"level{at + 1}": f"levels[{at}]" for at in varying if at not in in_name}
    if device is None:
        return FromTopic(prefix=prefix, tags=tags)
    names = kind.names_at(device)
    verdict = f"Sure: {len(names):,} devices differ there" if len(names) > 1 else "Unsure: only one device was heard"
    note = f"Guessed: the device is level {device + 1} of the topic, such as {literal(shorten(names[0], 40))}."
    return FromTopic(f"levels[{device}]", f"{note} {verdict}.", prefix, tags)


def _filters(kind: Kind, kinds: Sequence[Kind]) -> list[str]:
    """A block that takes any payload keeps to its own topics, or it would hide the rejects of other blocks."""
    topics = ["/".join(kind.levels)]
    others = (topic for other in kinds if other.form < kind.form for topic in other.topics)
    if kind.form > Form.WORD and any(topic_matches(topic, topics) for topic in others):
        topics = kind.topics
    return [topic.replace("${", ESCAPE) for topic in topics]


def _name(kind: Kind, taken: Collection[str]) -> str:
    fixed = [level for level in kind.levels if re.search("[A-Za-z]", level)]
    fixed = fixed[1:] or fixed
    if kind.form is Form.DOCUMENT:
        devices = [] if kind.device is None else kind.names_at(kind.device)
        stems = {re.split(r"[^A-Za-z]", device)[0] for device in devices}
        stem = min(stems) if len(stems) == 1 and len(min(stems)) > 2 else ""
        telling = [level for level in fixed if not names_no_device(level)] if not kind.mark else []
        fixed = telling[-2:] or [each for each in (stem, *kind.mark[-1:]) if each][:1] or fixed
    words = re.findall(r"[a-z0-9]+", " ".join(fixed[-2:]).lower()) or [kind.form.name.lower()]
    name = "_".join(words)[:40]
    if name in sys.stdlib_module_names:  # A script's `import` would find it in place of the module.
        name += "_messages"
    return next(each for each in chain([name], (f"{name}_{number}" for number in count(2))) if each not in taken)


def _sample(kind: Kind) -> list[Batch]:
    """A few from different topics, and others that add a field or a word. A run would skip them as retained."""
    chosen: list[Batch] = []
    seen: set[Any] = set()
    for payload in kind.payloads:
        traits = {payload.data.strip()} if kind.form is Form.WORD else set(fields_in(payload.data))
        is_new = not traits <= seen or (len(chosen) < _FEWEST_SAVED and payload.message.topic not in seen)
        if is_new and len(chosen) < (_MOST_SAVED if kind.form <= Form.WORD else 1):
            chosen.append(replace(payload.message, retained=False))
            seen |= {*traits, payload.message.topic}
    return chosen
