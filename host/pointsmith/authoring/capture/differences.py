"""`diff --save-sample`: writes messages on which an edit makes a difference as test cases."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

from pointsmith.api.message import Batch
from pointsmith.authoring.capture.recent import Recent
from pointsmith.authoring.capture.redaction import Redactor, address_of
from pointsmith.authoring.capture.saving import case_name
from pointsmith.authoring.capture.traits import Examiner
from pointsmith.base.errors import counted
from pointsmith.engine.history.comparison import Example
from pointsmith.engine.history.diff import Difference
from pointsmith.engine.transforms import Transformer
from pointsmith.jobs.job import Processing
from pointsmith.jobs.paths import shown
from pointsmith.journal.messages import without_credentials
from pointsmith.testing.cases import list_cases
from pointsmith.testing.running import sample_of, save_case

_MOST_CASES = 20
_NOW_PASSING, _NOW_REJECTED = "now passing", "now rejected"


@dataclass
class _Wanted:
    name: str
    """That of the series or table, or what has become of the reject."""
    example: Example
    messages: list[Batch]


def save_differences(
    job: Processing,
    difference: Difference,
    read_past: Callable[[], Generator[Batch, None, None]],
    redact: Sequence[str],
) -> list[str]:
    """Returns a sentence on each case. The past is read only for a job with state, and to redact."""
    redactor, wanted = Redactor(redact), _choose(difference)
    saved = wanted[:_MOST_CASES]
    if job.keeps_state and saved:
        with closing(read_past()) as past:
            _add_earlier_messages(job, saved, past)
    if redact and saved:
        with closing(read_past()) as past:
            _learn(redactor, [message for each in saved for message in each.messages], past)
    sentences = [_save(job, each, redactor) for each in saved]
    return sentences + [f"{counted(len(wanted) - _MOST_CASES, 'more name')} not saved."] * (len(wanted) > _MOST_CASES)


def _choose(difference: Difference) -> list[_Wanted]:
    """A message for each name that differs, unless one that shows it is chosen for another."""
    by_name: dict[str, list[Example]] = defaultdict(list)
    for series in difference.series:
        by_name[series.name or series.kind] += series.examples
    for example in difference.rejects:
        by_name[_NOW_PASSING if example.old else _NOW_REJECTED].append(example)
    chosen: dict[tuple[int, str], _Wanted] = {}
    for name, examples in by_name.items():
        usable = {(each.message.times[0], each.origin): each for each in examples if _can_be_saved(each.message)}
        if usable and chosen.keys().isdisjoint(usable):
            first = min(usable)
            chosen[first] = _Wanted(name, usable[first], [usable[first].message.slice(0, 1)])
    return list(chosen.values())


def _can_be_saved(message: Batch) -> bool:
    return bool(message.payloads[0]) and not message.faults


def _add_earlier_messages(job: Processing, wanted: list[_Wanted], past: Iterable[Batch]) -> None:
    """A case starts from empty state, from which the message alone may give nothing."""
    examiner, recent = Examiner(job), Recent()
    waiting = {(each.messages[0].times[0], each.messages[0].payloads[0]): each for each in wanted}
    for batch in past:
        for index, payload in enumerate(batch.payloads):
            if payload and index not in batch.faults:
                recent.add(batch, index)
            if found := waiting.pop((batch.times[index], payload), None):
                found.messages = recent.leading_to_latest(partial(_shows, examiner, found)) or found.messages
            if not waiting:
                return


def _shows(examiner: Examiner, wanted: _Wanted, messages: list[Batch]) -> bool:
    """Whether the last message goes the way that it does in today's run of the past."""
    *_, outcome = map(Transformer(examiner.job, {}).apply, examiner.outcomes(messages))
    last = len(messages) - 1
    is_rejected = any(reject.message == last for reject in outcome.rejects)
    if wanted.name in (_NOW_PASSING, _NOW_REJECTED):
        return is_rejected == (wanted.name == _NOW_REJECTED)
    records = (record.as_json() for record in outcome.records if record.message == last)
    return wanted.example.new is None or any(wanted.name in record.values() for record in records)


def _learn(redactor: Redactor, messages: Sequence[Batch], past: Iterable[Batch]) -> None:
    """A saved message may have a value only in its topic or key, and another one at the pointer."""
    for message in messages:
        redactor.learn(message)
    addresses = " ".join(set(map(address_of, messages))).strip()
    for batch in past:
        if not addresses and not redactor.unmatched:
            break
        for index in range(len(batch)):
            redactor.learn_names(batch.slice(index, index + 1), addresses)
    redactor.refuse_unmatched()


def _save(job: Processing, wanted: _Wanted, redactor: Redactor) -> str:
    messages = [each for message in wanted.messages if (each := redactor.redacted(without_credentials(message)))]
    if len(messages) < len(wanted.messages):
        return f"Left out {wanted.example.origin}, since what is not JSON cannot be redacted."
    payload, meta = sample_of(messages)
    address = address_of(replace(messages[-1], topic=messages[-1].topic or job.topic))
    for case in list_cases(job.samples):
        if case.name.startswith("diff") and case.sample.read_bytes() == payload:
            *_, last = case.batches(job)
            if address_of(last.slice(len(last) - 1, len(last))) == address:
                return f"{wanted.example.origin} is among the samples already, as {shown(case.sample)}."
    result = save_case(job, case_name("diff", redactor.name(wanted.name)), payload, meta)
    rejects = sum(len(outcome.rejects) for outcome in result.outcomes)
    gives = counted(len(result.actual) - rejects, "record") + f" and {counted(rejects, 'reject')}" * bool(rejects)
    return f"Saved {shown(result.case.sample)}. As the job is now, it gives {gives}, and its test expects that."
