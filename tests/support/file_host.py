"""A host in miniature for the file source, so that a test can afford many runs and stop them anywhere."""

import json
from collections import Counter
from contextlib import closing

from pointsmith import JobContext, Limits, Progress
from pointsmith_plugins.file_job.settings import FileSettings
from pointsmith_plugins.file_job.source import FileSource


class FileHost:
    """Each message gives one record, unless it is a fault or `{}`. One that holds "ts" has a time of its own."""

    reads_json = True

    def __init__(self, folder, **settings):
        self.folder = folder
        self.settings = {"path": "in"} | settings
        self.limits = Limits()
        self.revision = "first"
        self.saved = {}
        self.now = 1_700_000_000

    def write(self, name, content, mode="wb"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, mode) as file:
            file.write(content if isinstance(content, bytes) else content.encode())
        return path

    def append(self, name, content):
        self.write(name, content, "ab")

    def run(self, *, dry=False, from_start=False, reprocess=False, most=None, kill=None, before_acknowledge=None):
        """Returns the messages read, as text. `most` stops after so many; `kill` is the step that a kill precedes."""
        self.dry, self.from_start, self.positions = dry, from_start, json.loads(json.dumps(self.saved))
        self.notices, self.failures, self.skipped, self.batches, self.faults = [], [], Counter(), [], []
        settings = FileSettings.model_validate(self.settings, context={"folder": self.folder})
        job = JobContext(name="job", folder=self.folder, limits=self.limits, fixed_time=self.now * 10**6)
        messages, done = [], []
        self.source = FileSource(settings, job)
        with closing(self.source) as source:
            self.rewound = source.rewind(self) if reprocess else []
            with closing(source.read(self)) as batches:
                for batch in (each for each in batches if each is not None):
                    count = len(batch) if most is None else min(len(batch), most - len(messages))
                    good = [
                        batch.payloads[index].decode()
                        for index in range(count)
                        if index not in batch.faults
                        and not (batch.sequences[index] in batch.repeats and b'"ts"' in batch.payloads[index])
                    ]
                    self.faults += [reason for index, reason in batch.faults.items() if index < count]
                    self.batches.append(batch)
                    messages += good
                    done.append(Progress(batch, 0, count, len(good) - good.count("{}"), count - len(good)))
                    if count < len(batch):
                        break
            if dry or kill == "commit":
                return messages
            source.advance(self, done)
            self.saved = json.loads(json.dumps(self.positions))
            if kill != "acknowledge":
                if before_acknowledge:
                    before_acknowledge()
                source.acknowledge(self, done)
                if kill != "last commit":
                    self.saved = self.positions
        return messages

    @property
    def marks(self):
        """The stream and sequence of each message of the last run."""
        return [(batch.stream, sequence) for batch in self.batches for sequence in batch.sequences]

    @property
    def known(self):
        """The names of the files that have positions."""
        return sorted(key.rpartition("/")[2] for key in self.saved if not key.startswith("#"))

    @property
    def said(self):
        return "\n".join(self.notices + self.failures)

    def reads_bytes(self, topic):
        return False

    def skip(self, reason, count=1):
        self.skipped[reason] += count

    def notice(self, text):
        self.notices.append(text)

    def fail(self, text):
        self.failures.append(text)

    def progress(self, done, total):
        assert 0 <= done <= total
