"""A right source and sink, and versions of them with one mistake each."""

import json
import threading

from pointsmith import Batch, JobPath, Point, Refusal, Settings, Sink, Source, Unavailable


class Place(Settings):
    folder: JobPath


class Spool(Source[Place]):
    """A file for each message, named by its number, and deleted when it is acknowledged."""

    def waiting(self, run):
        numbers = sorted(int(file.name) for file in self.settings.folder.iterdir())
        return [number for number in numbers if number > run.positions.get("last", -1)]

    def read(self, run):
        numbers = self.waiting(run)
        payloads = [(self.settings.folder / str(number)).read_bytes() for number in numbers]
        yield Batch(payloads=payloads, origin="spool", stream="spool", sequences=numbers, receipt=numbers)

    def advance(self, run, done):
        for each in done:
            for number in each.batch.receipt[each.start : each.stop]:
                run.positions["last"] = number

    def acknowledge(self, run, done):
        for each in done:
            self.delete(each.batch.receipt[each.start : each.stop])

    def delete(self, numbers):
        for number in numbers:
            (self.settings.folder / str(number)).unlink(missing_ok=True)


class AcknowledgesOnReading(Spool):
    def read(self, run):
        for batch in super().read(run):
            self.delete(batch.receipt)
            yield batch


class AdvancesPastTheWholeBatch(Spool):
    def advance(self, run, done):
        for each in done:
            run.positions["last"] = each.batch.receipt[-1]


class TrustsItsAcknowledgements(Spool):
    def advance(self, run, done):
        pass


class RemembersNothing(TrustsItsAcknowledgements):
    def acknowledge(self, run, done):
        pass


class CountsFromZeroEachRun(Spool):
    def read(self, run):
        for batch in super().read(run):
            batch.sequences = range(len(batch))
            yield batch


class NeverYieldsWhileWaiting(Spool):
    listens = True
    released = threading.Event()

    def read(self, run):
        self.released.wait()
        yield None


class Journal(Sink[Place]):
    """One JSON file, with the marks beside the points."""

    transactional = can_delete = True

    def begin(self):
        self.file = self.settings.folder / "journal"
        self.state = self.saved(self.settings.folder)

    @staticmethod
    def saved(folder):
        file = folder / "journal"
        return json.loads(file.read_text()) if file.exists() else {"points": [], "marks": {}}

    def new(self, records):
        return records.after(self.state["marks"])

    def write(self, records):
        new = self.new(records)
        self.state["points"] += [[each.stream, each.value] for each in new if isinstance(each, Point)]
        self.state["marks"] |= new.marks()
        return [Refusal(each, "not a point") for each in new if not isinstance(each, Point)]

    def save(self):
        if (self.settings.folder / "down").exists():
            self.begin()
            raise Unavailable("it is down")
        self.file.write_text(json.dumps(self.state))

    def flush(self):
        self.save()

    def delete(self, streams):
        self.state["points"] = [each for each in self.state["points"] if each[0] not in streams]
        self.state["marks"] = {name: mark for name, mark in self.state["marks"].items() if name not in streams}
        self.save()


class SavesOnlyAtTheEnd(Journal):
    def flush(self):
        pass

    def close(self):
        self.save()


class StartsAfresh(Journal):
    def begin(self):
        (self.settings.folder / "journal").unlink(missing_ok=True)
        super().begin()


class IgnoresItsMarks(Journal):
    def new(self, records):
        return records


class SavesMarksBeforeTheData(Journal):
    def write(self, records):
        refused = super().write(records)
        self.file.write_text(json.dumps(self.saved(self.settings.folder) | {"marks": self.state["marks"]}))
        return refused


class HasOneMarkForAllStreams(Journal):
    def new(self, records):
        marks = self.state["marks"].values()
        return records.after(dict.fromkeys(records.marks(), max(marks)) if marks else {})


class KeepsMarksOfWhatItDeleted(Journal):
    def delete(self, streams):
        self.state["points"] = [each for each in self.state["points"] if each[0] not in streams]
        self.save()


class HidesAnOutage(Journal):
    def flush(self):
        if not (self.settings.folder / "down").exists():
            self.save()


class RefusesInAnOutage(Journal):
    def write(self, records):
        down = (self.settings.folder / "down").exists()
        return [Refusal(each, "it is down") for each in records] if down else super().write(records)


class KnowsOnlyPoints(Journal):
    def write(self, records):
        self.state["points"] += [[each.stream, each.value] for each in records]
