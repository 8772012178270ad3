"""A job that runs until it is stopped, in a process of its own."""

import itertools
import signal

from tests.support.servers import wait_for

_numbers = itertools.count()


class Listener:
    def __init__(self, project, job, *options, store="pointsmith.duckdb"):
        self._store = project.folder / store
        self._log = project.folder / f"listener-{next(_numbers)}.log"
        with self._log.open("w") as log:
            self.process = project.spawn("run", job, "--store", store, "--workers", 1, *options, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def until(self, condition, what, seconds=90):
        def holds():
            has_ended = self.process.poll() is not None  # Its last words may be what is awaited.
            if not (found := condition()):
                assert not has_ended, self.log
            return found

        try:
            wait_for(holds, what, seconds)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log[-3000:]}") from None
        return self

    def until_said(self, text="Listening to", times=1):
        return self.until(lambda: self.log.count(text) >= times, repr(text))

    def until_stored(self, count, seconds=90):
        return self.until(lambda: self.stored() >= count, f"{count} points", seconds)

    def query(self, sql):
        from pointsmith.store.database import Store

        return Store(self._store).query(sql)[1]

    def stored(self):
        """Call it once the listener has said something, by when its store exists."""
        return self.query("SELECT count(*) FROM points")[0][0]

    def values(self):
        return [value for (value,) in self.query("SELECT value FROM points ORDER BY value")]

    def stop(self, status=0):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == status, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()
