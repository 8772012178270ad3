"""Writes past messages as test cases: those that `capture` chooses, and those in which `diff` finds a difference."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pointsmith.api.message import Batch
from pointsmith.authoring.capture.choosing import Chooser
from pointsmith.authoring.capture.redaction import Redactor
from pointsmith.authoring.capture.traits import Examiner, Trait
from pointsmith.base.errors import JobError, PointsmithError, counted
from pointsmith.engine.history.comparison import Example
from pointsmith.engine.history.diff import Difference
from pointsmith.jobs.job import Processing
from pointsmith.jobs.paths import shown
from pointsmith.journal.messages import without_credentials
from pointsmith.testing.cases import list_cases
from pointsmith.testing.running import draft_case, run_case, sample_of, save_case, write_case

_MOST_LINES_NAMED = 10
_MOST_DIFFERENCES = 20


@dataclass
class Captured:
    """What `capture` wrote."""

    messages: int = 0
    """How many it looked at."""
    samples: dict[Path, str] = field(default_factory=dict)
    """Each new sample, with what it adds, such as "1 shape, 4 script lines"."""


def capture(
    job: Processing, batches: Iterable[Batch], most: int, redact: Sequence[str], advise: Callable[[str], None]
) -> Captured:
    """Writes up to `most` cases, for what these messages cover and the job's samples do not."""
    redactor, examiner, captured = Redactor(redact), Examiner(job), Captured()
    covered: set[Trait] = set()
    for case in list_cases(job.samples):
        with suppress(PointsmithError):  # It covers nothing, and `test` says why.
            covered |= examiner.traits(run_case(examiner.job, case).outcomes)
    chooser = Chooser(examiner, covered)
    for batch, index, signature in examiner.run(batches):
        chooser.add(batch, index, signature)
        captured.messages += 1
    for candidate in chooser.candidates.values() if redact else ():
        for message in candidate.messages:
            redactor.learn(message)
    if redactor.unmatched and chooser.candidates:
        raise JobError(f"No message has {redactor.unmatched[0]}, so it cannot be redacted. Nothing was written.")

    waiting, unreadable = chooser.choice(), 0
    while waiting and len(captured.samples) < most:
        wanted = waiting.pop(0).messages
        messages = [each for message in wanted if (each := redactor.redacted(without_credentials(message)))]
        if len(messages) < len(wanted):
            unreadable += 1
            continue
        files, result = draft_case(examiner.job, case_name("captured", messages[-1].topic), *sample_of(messages))
        # What counts is what the case does as it is saved: redacted, and read from its files.
        if new := examiner.traits(result.outcomes) - covered:
            write_case(files)
            covered |= new
            kinds = Counter(trait.kind for trait in new)
            captured.samples[shown(result.case.sample)] = ", ".join(
                counted(kinds[kind], kind) for kind in ("shape", "block", "script line", "reject reason") if kinds[kind]
            )

    if unreadable:
        advise(f"Left out {counted(unreadable, 'sample')}, since what is not JSON cannot be redacted.")
    if waiting or chooser.is_full:
        advise("There is more to cover. Capture again, or raise --count.")
    elif lines := sorted(trait.which for trait in chooser.seen - covered if trait.kind == "script line"):
        places = ", ".join(f"{shown(Path(file))}:{line}" for file, line in lines[:_MOST_LINES_NAMED])
        cause = "a value that is redacted, or state" if redact else "state"
        advise(f"Past messages reach lines that no sample does. They may need {cause} from long before: {places}")
    return captured


def save_differences(job: Processing, difference: Difference) -> list[str]:
    """One message for each name that differs, unless it is saved for another."""
    by_name: dict[str, list[Example]] = defaultdict(list)
    for series in difference.series:
        by_name[series.name or series.kind] += series.examples
    for example in difference.rejects:
        by_name["now passing" if example.old else "now rejected"].append(example)
    chosen: dict[tuple[str, int], tuple[str, Example]] = {}
    for name, examples in by_name.items():
        usable = {
            (each.origin, each.message.times[0]): each
            for each in examples
            if each.message.payloads[0] and not each.message.faults
        }
        if usable and chosen.keys().isdisjoint(usable):
            first = min(usable, key=lambda place: place[1])
            chosen[first] = name, usable[first]
    sentences = [_save_example(job, *each) for each in list(chosen.values())[:_MOST_DIFFERENCES]]
    if len(chosen) > _MOST_DIFFERENCES:
        sentences.append(f"{counted(len(chosen) - _MOST_DIFFERENCES, 'more difference')} not saved.")
    if sentences and job.stateful:
        sentences.append("A case starts from empty state. `pointsmith capture` saves the messages that lead up to one.")
    return sentences


def _save_example(job: Processing, name: str, example: Example) -> str:
    message = without_credentials(example.message.slice(0, 1))
    for case in list_cases(job.samples):
        if case.name.startswith("diff") and case.sample.read_bytes() == message.payloads[0]:
            return f"{example.origin} is among the samples already, as {shown(case.sample)}."
    result = save_case(job, case_name("diff", name), *sample_of([message]))
    now = "is rejected" if result.outcomes[0].rejects else f"gives {counted(len(result.actual), 'record')}"
    return f"Saved {shown(result.case.sample)}. As the job is now, it {now}, and its test expects that."


def case_name(prefix: str, subject: str) -> str:
    """A name that any file system takes."""
    return "-".join([prefix, *re.findall(r"[a-z0-9]+", subject.lower())])[:60].rstrip("-")
