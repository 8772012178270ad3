"""`capture`: writes the chosen messages as test cases."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pointsmith.api.message import Batch
from pointsmith.authoring.capture.choosing import Chooser
from pointsmith.authoring.capture.redaction import Redactor
from pointsmith.authoring.capture.traits import Examiner, Trait
from pointsmith.base.errors import PointsmithError, counted
from pointsmith.jobs.job import Processing
from pointsmith.jobs.paths import shown
from pointsmith.journal.messages import without_credentials
from pointsmith.testing.cases import list_cases
from pointsmith.testing.running import draft_case, run_case, sample_of, write_case

_MOST_LINES_NAMED = 10
_MOST_SENDERS = 20_000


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
    senders: set[Hashable] = set()
    for batch, index, signature in examiner.run(batches):
        if redact and len(senders) < _MOST_SENDERS:
            sender = batch.topic, batch.keys[index] if batch.keys else None, signature.shape
            if sender not in senders:
                senders.add(sender)
                redactor.learn_names(batch.slice(index, index + 1))
        chooser.add(batch, index, signature)
        captured.messages += 1
    for candidate in chooser.candidates.values() if redact else ():
        for message in candidate.messages:
            redactor.learn(message)
    if chooser.candidates:
        redactor.refuse_unmatched()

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


def case_name(prefix: str, subject: str) -> str:
    """A name that any file system takes."""
    return "-".join([prefix, *re.findall(r"[a-z0-9]+", subject.lower())])[:60].rstrip("-")
