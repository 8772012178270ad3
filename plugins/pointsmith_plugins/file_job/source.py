"""The file source: decides which files need reading and from where, and moves their positions."""

import os
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pointsmith import Batch, JobContext, JobError, Progress, Run, Source
from pointsmith.api.cluster import Cluster, ClusterSource
from pointsmith.kit.files import File, FileError, Files, Missing
from pointsmith.reading.framing import read_pipe
from pointsmith.tables import replaced_tables
from pointsmith_plugins.file_job.cleanup import Cleanup, cleans_up, may_delete
from pointsmith_plugins.file_job.digests import SIZE, LastVersion
from pointsmith_plugins.file_job.listing import check_paths, list_files, why_out_of_reach
from pointsmith_plugins.file_job.moves import Moves
from pointsmith_plugins.file_job.planning import start_of, survey, take_missing_digests
from pointsmith_plugins.file_job.position import FilePositions, Position, name_of
from pointsmith_plugins.file_job.pruning import folder_of, removed_files
from pointsmith_plugins.file_job.reading import ListedFile, Reader, ReadPlan, Receipt
from pointsmith_plugins.file_job.remote_reading import RemoteReader
from pointsmith_plugins.file_job.replaying import is_whole, recoded, reread
from pointsmith_plugins.file_job.settings import FileSettings

_KEEPS_ROWS = "The full load keeps the old rows, because {} cannot be read to its end: {}"
_MOST_NOTICES = 20
_MOST_FAILURES = 5  # In a row: a server that is down would else cost a time-out for every file.
_ENOUGH_TO_COMPARE = 10_000
"""A log with this many messages, of which its last version held none, is compared with that no longer."""


class _Unchanged(NamedTuple):
    files: list[ListedFile]


class _Removed(NamedTuple):
    names: list[str]


class FileSource(Source[FileSettings], ClusterSource):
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
        self._positions = FilePositions({})
        self._folders: dict[str, str] = {}
        self._notices = 0
        self._told_of_outdated = False

    @property
    def pipe(self) -> str | None:
        """The only path, if it is standard input or another pipe. Those have no position."""
        text, *others = (path.text for path in self.settings.path)
        if text == "-":
            return text
        return str(path) if not others and os.path.exists(path := self.job.folder / text) and path.is_fifo() else None

    def use_cluster(self, cluster: Cluster) -> None:
        if pipe := self.pipe:
            name = "standard input" if pipe == "-" else f"the pipe {pipe}"
            raise JobError(f"A cluster's workers cannot read {name}. Save it as a file, or leave out --cluster.")
        self._cluster = cluster

    def read(self, run: Run) -> Iterator[Batch | None]:
        if pipe := self.pipe:
            yield from self._read_pipe(run, pipe)
            return
        files = self._list(run) if self._rewound is None else self._rewound
        self._rewound = None
        plan, unchanged = self._plan(run, files)
        removed = removed_files([one.file for one in files], self._positions, self._files, self.job.now() // 10**6)
        if unchanged and cleans_up(self.settings) and not run.dry:
            # An earlier run may have left them to a sink that was down. This is acknowledged once that has them.
            yield Batch(payloads=[], origin="", receipt=_Unchanged(unchanged))
        reader = RemoteReader(self._cluster, self.reader(run), plan) if self._cluster else self.reader(run)
        done, total, failures = 0, sum(listed.file.size for listed, _ in plan), 0
        for listed, position in plan:
            try:
                for batch in self._compared(run, reader.read(listed, position), position):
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
        if removed and not run.dry:
            # Last, as pruning changes the names of new streams, and a run that is repeated has to give the same ones.
            yield Batch(payloads=[], origin="", receipt=_Removed(removed))

    def _compared(self, run: Run, batches: Iterator[Batch], planned: Position) -> Iterator[Batch]:
        """Marks the messages that the file's last version held."""
        digests, last_version, repeats = self._positions.digests, None, 0
        for batch in batches:
            receipt: Receipt = batch.receipt
            start, name = receipt.start, batch.origin
            if start.previous and receipt.digests:
                if last_version is None:
                    last_version = LastVersion(digests.of(start.previous))
                    last_version.match(digests.of([start.stream]) if start.mark.sequence else b"")
                found = last_version.match(receipt.digests)
                batch.repeats, repeats = frozenset(batch.sequences[index] for index in found), repeats + len(found)
                # A second reject is of use only where a replay needs to find the message in this version.
                batch.faults = {
                    index: fault
                    for index, fault in batch.faults.items()
                    if not (batch.sequences[index] in batch.repeats and is_whole(fault))
                }
            if receipt.last and repeats:
                count = receipt.extent.end.sequence - start.mark.sequence
                self._notice(
                    run,
                    f"{name} has changed, and its last version held {repeats:,} of the {count:,} messages read. "
                    "Those are loaded again only if they have no time of their own.",
                )
            elif receipt.last and start.stream and planned.stream not in ("", start.stream) and not planned.to_delete:
                self._notice(run, f"{name} has changed, and is loaded from its start.")
            yield batch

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
            compares=bool(settings.ignore_unchanged) and not replaced_tables(self.job.targets),
        )

    def _plan(self, run: Run, files: list[ListedFile]) -> tuple[ReadPlan, list[ListedFile]]:
        """The files that need reading, and those that do not."""
        reader, positions = self.reader(run), self._positions
        fingerprint, ignore_unchanged = reader.fingerprint, self.settings.ignore_unchanged
        positions.drop_unused_digests()
        if reader.compares:
            take_missing_digests([listed.file for listed in files], positions, reader)
        plan, unchanged, outdated = [], [], False
        for listed in files:
            position = positions[listed.file.url]
            if position.missing_since:
                position = positions[listed.file.url] = position._replace(missing_since=0)
            start = start_of(listed, position, fingerprint, ignore_unchanged, run.from_start)
            if start and start.mark.sequence and start.framing[1] != fingerprint[1]:
                survey(listed.file, positions, reader)
                start = positions[listed.file.url]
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
        return plan, unchanged

    def _list(self, run: Run) -> list[ListedFile]:
        self._notices, self._told_of_outdated, self._folders = 0, False, {}
        positions = self._positions = FilePositions(run.positions)
        listed = list_files(self.settings, self.job, self._files, run, positions)
        moves = Moves(listed, positions, self.reader(run))
        moves.follow(self.job.folder)
        for name in moves.unfinished_copies:
            self._notice(run, f"{name} is left for a later run, as it looks like a rotation that is under way.")
        # A kill came after these were deleted, and before that was saved.
        for url in positions if self.settings.delete else ():
            if positions[url].to_delete and self._files.stat(url) is None:
                positions.forget(url)
        return listed if self.settings.file_is_index else moves.in_order()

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
        positions = self._positions
        for progress in done:
            receipt = progress.batch.receipt
            if isinstance(receipt, Receipt):
                self._move_past(progress, receipt)
            elif isinstance(receipt, _Removed):
                positions.prune(receipt.names)
            elif isinstance(receipt, _Unchanged):
                for url in (listed.file.url for listed in receipt.files):
                    if may_delete(self.settings, positions[url]):
                        positions[url] = positions[url]._replace(to_delete=True)

    def _move_past(self, progress: Progress, receipt: Receipt) -> None:
        batch, positions, url = progress.batch, self._positions, receipt.listed.file.url
        old, new = positions[url], receipt.position(progress.stop, len(batch))
        if old.stream not in new.streams or not receipt.extent.start.sequence + progress.start:
            positions.digests.remove(new.stream)
            if old.to_delete:
                positions.digests.remove(old.stream)
            old = Position()
        positions.digests.add(new.stream, receipt.digests[progress.start * SIZE : progress.stop * SIZE])
        sequences = batch.sequences[progress.start : progress.stop] if batch.repeats else ()
        repeats = old.repeats + sum(sequence in batch.repeats for sequence in sequences)
        is_unrelated = new.finished and not repeats and new.mark.sequence >= _ENOUGH_TO_COMPARE
        new = new._replace(
            records=old.records + progress.records,
            repeats=repeats,
            previous=() if is_unrelated else new.previous,
            cut=old.cut or new.cut,
            folder=self._identity(folder_of(url)) if receipt.listed.file.identity else "",
        )
        positions[url] = new._replace(to_delete=True) if may_delete(self.settings, new) else new

    def _identity(self, folder: str) -> str:
        if folder not in self._folders:
            self._folders[folder] = ""
            with suppress(FileError):
                self._folders[folder] = found.identity if (found := self._files.stat(folder or "/")) else ""
        return self._folders[folder]

    def needs_acknowledgements(self) -> bool:
        return cleans_up(self.settings)

    def acknowledge(self, run: Run, done: Sequence[Progress]) -> None:
        loaded = []
        for progress in done:
            receipt = progress.batch.receipt
            if isinstance(receipt, _Unchanged):
                loaded += receipt.files
            elif isinstance(receipt, Receipt) and receipt.last and progress.stop == len(progress.batch):
                loaded.append(receipt.listed)
        self._cleanup(run).clean(run, loaded)

    def read_again(self, run: Run, rejected: Sequence[Batch]) -> Iterator[tuple[Batch, Batch]]:
        reader, by_stream = self.reader(run), defaultdict(list)
        for batch in rejected:
            by_stream[batch.stream].append(batch)
        self._positions = FilePositions(run.positions)
        files = self._files_of(by_stream, reader)
        if not all(files.values()):  # They may have been rotated or moved since the last run.
            self._list(run)
            files = self._files_of(by_stream, reader)
        for stream, batches in by_stream.items():
            found = list(recoded(batches, reader))
            if file := files.get(stream):
                found += reread(batches, file, self._positions[file.url], reader)
                if any(not new.faults for _, new in found):
                    # Else the next run would take the file for one that gave nothing, or these messages for new ones.
                    survey(file, self._positions, reader)
                    position = self._positions[file.url]
                    self._positions[file.url] = position._replace(records=position.records or 1)
            yield from found

    def _files_of(self, streams: Container[str], reader: Reader) -> dict[str, File | None]:
        """For those of the streams that have a position: the file, if it still starts as it did."""
        files = {}
        for name in self._positions:
            position = self._positions[name]
            for stream in position.streams:
                if stream and stream in streams:
                    file = self._files.stat(name)
                    files[stream] = file if file and reader.still_starts(file, position) else None
        return files

    def rewind(self, run: Run) -> list[str]:
        if self.pipe:
            return super().rewind(run)
        self._rewound = self._list(run)
        reader, positions, streams = self.reader(run), self._positions, []
        for listed in self._rewound:
            position = positions[listed.file.url]
            if position.stream and reader.still_starts(listed.file, position):
                positions[listed.file.url] = position.rewound()
                streams += position.streams
        return streams

    def cannot_read_again(self, run: Run) -> str | None:
        if self.settings.delete:
            return "the job deletes each file that it has loaded"
        if self.settings.file_is_index:
            return "the job takes each loaded file off its index"
        return None if self.pipe else why_out_of_reach(self.settings, self.job, self._files, run)

    def check(self) -> str | None:
        return None if self.pipe else check_paths(self.settings, self.job, self._files)

    def close(self) -> None:
        self._files.close()

    def _cleanup(self, run: Run) -> Cleanup:
        return Cleanup(self.settings, self.job.folder, self.reader(run), self._positions, partial(self._notice, run))
