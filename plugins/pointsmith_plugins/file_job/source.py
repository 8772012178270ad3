"""The file source: decides which files need reading and from where, and moves their positions."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

from pointsmith import Batch, JobContext, JobError, Progress, Run, Source
from pointsmith.api.cluster import Cluster, Spreads
from pointsmith.kit.files import FileError, Files, Missing
from pointsmith.reading.framing import read_pipe
from pointsmith.tables.targets import replaced_tables
from pointsmith_plugins.file_job.cleanup import Cleanup, may_delete
from pointsmith_plugins.file_job.listing import list_files
from pointsmith_plugins.file_job.position import FilePositions, Position, name_of
from pointsmith_plugins.file_job.reading import ListedFile, Reader, ReadPlan, Receipt
from pointsmith_plugins.file_job.settings import FileSettings
from pointsmith_plugins.file_job.spreading import RemoteReader

_KEEPS_ROWS = "The full load keeps the old rows, because {} cannot be read to its end: {}"
_MOST_NOTICES = 20
_MOST_FAILURES = 5  # In a row: a server that is down would else cost a time-out for every file.


class FileSource(Source[FileSettings], Spreads):
    def __init__(self, settings: FileSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        if replaced_tables(job.targets) and (settings.delete or settings.file_is_index):
            name = "delete" if settings.delete else "file_is_index"
            raise JobError(f"A full load reads every file again, so it cannot go with `{name}`, which consumes them.")
        self.overlaps = not settings.ignore_unchanged
        self._files = Files(settings)
        self._rewound: list[ListedFile] | None = None
        """What `rewind` listed, for the read that follows it."""
        self._cluster: Cluster | None = None
        self._notices = 0
        self._told_of_outdated = False

    @property
    def pipe(self) -> str | None:
        """The only path, if it is standard input or another pipe. Those have no position."""
        text, *others = (path.text for path in self.settings.path)
        if text == "-":
            return text
        return str(path) if not others and os.path.exists(path := self.job.folder / text) and path.is_fifo() else None

    def spread(self, cluster: Cluster) -> None:
        if pipe := self.pipe:
            name = "standard input" if pipe == "-" else f"the pipe {pipe}"
            raise JobError(f"A cluster's workers cannot read {name}. Save it as a file, or leave out --cluster.")
        self._cluster = cluster

    def read(self, run: Run) -> Iterator[Batch | None]:
        if pipe := self.pipe:
            yield from self._read_pipe(run, pipe)
            return
        plan = self.plan(run)
        reader = RemoteReader(self._cluster, self.reader(run), plan) if self._cluster else self.reader(run)
        done, total, failures = 0, sum(listed.file.size for listed, _ in plan), 0
        for listed, position in plan:
            try:
                for batch in reader.read(listed, position):
                    run.progress(done + min(batch.receipt.extent.end.size, listed.file.size), total)
                    self.report(run, batch)
                    yield batch
                failures = 0
            except Missing:
                report = run.fail if replaced_tables(self.job.targets) else partial(self._notice, run)
                report(f"{name_of(listed.file.url)} went away before it could be read.")
            except FileError as error:
                if (failures := failures + 1) == _MOST_FAILURES:
                    raise FileError(f"{error} That makes {failures} files in a row, so the rest are left.") from error
                run.fail(str(error))
            done += listed.file.size

    def reader(self, run: Run) -> Reader:
        settings = self.settings
        return Reader(
            self._files,
            settings,
            self.job.limits,
            run.reads_json,
            run.revision,
            settings.topic,
            bool(settings.delete),
            run.reads_bytes(settings.topic),
        )

    def plan(self, run: Run) -> ReadPlan:
        """The arguments for `Reader.read` of each file that needs it, in order. The rest are counted."""
        listed_files = self._list(run) if self._rewound is None else self._rewound
        self._rewound = None
        reader = self.reader(run)
        positions, fingerprint = FilePositions(run.positions), reader.fingerprint
        plan, unchanged, outdated = [], [], False
        for listed in listed_files:
            position = positions[listed.file.url]
            start = self._start(listed, position, fingerprint, run.from_start)
            if start is None:
                unchanged.append(listed)
                self._report_end(run, listed, position)
            else:
                plan.append((listed, start))
            if start is None and position.mark.sequence:
                outdated |= position.revision != run.revision or position.framing[:2] != fingerprint[:2]
                outdated |= position.cut and position.framing != fingerprint
        if unchanged:
            run.skip("unchanged files", len(unchanged))
        if outdated:
            self._notice_outdated(run)
        self._cleanup(run).clean(run, unchanged)
        return plan

    def _list(self, run: Run) -> list[ListedFile]:
        self._notices, self._told_of_outdated = 0, False
        listed = list_files(self.settings, self.job, self._files, run)
        positions = FilePositions(run.positions)
        positions.follow_renames([one.file for one in listed], self.reader(run).was_renamed)
        # A kill came after these were deleted, and before that was saved.
        for url in positions.to_delete() if self.settings.delete else ():
            if self._files.stat(url) is None:
                positions.forget(url)
        return listed

    def _start(
        self, listed: ListedFile, position: Position, fingerprint: list[object], full_load: bool
    ) -> Position | None:
        """Where to read from, or None for an unchanged file. The reader checks the contents against the position."""
        file, ignore_unchanged = listed.file, self.settings.ignore_unchanged
        if not position.framing:
            return position
        if position.complete and position.params and listed.entry_params not in ("", position.params):
            return position.afresh()
        if full_load or (position.finished and not ignore_unchanged and not position.to_delete):
            return position.afresh()
        # Either a kill kept a loaded file from being deleted, or it was deleted and another has taken its place.
        is_same = file.size > position.size or (position.looks_like(file) and position.identity == file.identity)
        if position.to_delete and not is_same:
            return position.afresh()
        if position.framing != fingerprint:
            if not position.records and (position.cut or position.framing[:2] != fingerprint[:2]):
                return position.rewound()
            if position.framing[0] != fingerprint[0] and position.mark.restart < position.mark.size:
                return position.afresh()  # Its count of messages into a document means nothing now.
            if position.broken:
                return position
        is_unchanged = position.is_surely(file) or (ignore_unchanged == "mtime" and position.looks_like(file))
        return None if position.finished and is_unchanged else position

    def report(self, run: Run, batch: Batch) -> None:
        """Tells the user how a file ended, given any batch from `Reader.read`."""
        receipt: Receipt = batch.receipt
        if receipt.last:
            self._report_end(run, receipt.listed, receipt.position(len(batch), len(batch)))
            start = receipt.start
            if start.mark.sequence and start.mark.sequence == receipt.extent.end.sequence and not len(batch):
                run.skip("unchanged files")
            if start.mark.sequence and start.revision != run.revision:
                self._notice_outdated(run)

    def _report_end(self, run: Run, listed: ListedFile, position: Position) -> None:
        if position.broken and replaced_tables(self.job.targets):
            cause = _KEEPS_ROWS.format(name_of(listed.file.url), position.broken)
            run.fail(f"{cause}. Repair the file, or name it in `exclude`.")
            return
        if position.broken:
            said = f"is read no further until it is repaired: {position.broken}"
        elif position.unfinished:
            said = f"has an unfinished last line (line {position.unfinished}), which is left for the next run"
        elif not position.mark.sequence:
            said = "holds no messages" if listed.file.size else "is empty"
        else:
            return
        self._notice(run, f"{name_of(listed.file.url)} {said}.")

    def _notice_outdated(self, run: Run) -> None:
        if not self._told_of_outdated:
            run.notice("Skipped files that an older script or older settings handled. To redo them: run --reprocess")
        self._told_of_outdated = True

    def _notice(self, run: Run, text: str) -> None:
        self._notices += 1
        if self._notices <= _MOST_NOTICES:
            run.notice(text)
        else:
            run.skip("further notices about files")

    def _read_pipe(self, run: Run, path: str) -> Iterator[Batch | None]:
        is_empty = True
        reads_bytes = run.reads_bytes(self.settings.topic)
        for batch in read_pipe(
            path, self.settings, limits=self.job.limits, reads_json=run.reads_json, reads_bytes=reads_bytes
        ):
            if batch is not None:
                if (end := batch.receipt) and replaced_tables(self.job.targets):
                    run.fail(_KEEPS_ROWS.format(batch.origin, end.broken) + ".")
                batch.topic, batch.receipt, is_empty = self.settings.topic, None, False
            yield batch
        if is_empty:
            run.notice(f"{'Standard input' if path == '-' else path} is empty.")

    def advance(self, run: Run, done: Sequence[Progress]) -> None:
        positions = FilePositions(run.positions)
        for progress in done:
            receipt: Receipt | None = progress.batch.receipt
            if receipt is None:
                continue
            url = receipt.listed.file.url
            old, new = positions[url], receipt.position(progress.stop, len(progress.batch))
            if old.stream not in new.streams or not receipt.extent.start.sequence + progress.start:
                old = Position()
            new = new._replace(records=old.records + progress.records, cut=old.cut or new.cut)
            positions[url] = new._replace(to_delete=True) if may_delete(self.settings, new) else new

    def acknowledge(self, run: Run, done: Sequence[Progress]) -> None:
        receipts = (progress.batch.receipt for progress in done if progress.stop == len(progress.batch))
        self._cleanup(run).clean(run, (receipt.listed for receipt in receipts if receipt and receipt.last))

    def rewind(self, run: Run) -> list[str]:
        if self.pipe:
            return super().rewind(run)
        self._rewound = self._list(run)
        reader, positions, streams = self.reader(run), FilePositions(run.positions), []
        for listed in self._rewound:
            position = positions[listed.file.url]
            if position.stream and reader.still_starts(listed.file, position):
                positions[listed.file.url] = position.rewound()
                streams += position.streams
        return streams

    def cannot_read_again(self, run: Run) -> str | None:
        if self.settings.delete:
            return "the job deletes each file that it has loaded"
        return "the job takes each loaded file off its index" if self.settings.file_is_index else None

    def close(self) -> None:
        self._files.close()

    def _cleanup(self, run: Run) -> Cleanup:
        return Cleanup(self.settings, self.job.folder, self.reader(run), partial(self._notice, run))
