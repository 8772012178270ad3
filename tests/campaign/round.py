"""One round: a new store, a stream of messages, faults in a seeded order, and then the check."""

import json
import time
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from random import Random

import duckdb

from tests.campaign.check import find_faults, read_contents
from tests.campaign.disks import small_disk
from tests.campaign.feeds import DropFeed, KafkaFeed, LogFeed, MqttFeed
from tests.campaign.forkserver import MOMENTS
from tests.campaign.host import PATIENCE, Host
from tests.campaign.jobs import BAD_EVERY, JOBS, SECRET, write_jobs, write_script
from tests.support.servers import wait_for

_AIM_SECONDS = 4

Servers = namedtuple("Servers", ["postgres", "kafka", "mqtt"])


@dataclass
class Report:
    kills: Counter = field(default_factory=Counter)
    others: Counter = field(default_factory=Counter)
    """The other faults."""
    messages: Counter = field(default_factory=Counter)
    repeats: int = 0
    allowed_repeats: int = 0
    faults: list[str] = field(default_factory=list)
    disk: str = ""

    def add(self, other):
        for name in "kills", "others", "messages", "repeats", "allowed_repeats", "faults":
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.disk = other.disk


class Round:
    """An even round reads a rotated log, and all of Kafka's partitions. An odd one deletes files, and is in a group."""

    def __init__(self, folder, servers, seed, number, breakage=None):
        self._folder, self._servers, self._breakage = folder, servers, breakage
        self._random, self._is_odd = Random(f"{seed} {number}"), number % 2
        self._report = Report()
        self._outages = {}
        self._reloads = 0

    def run(self, kills):
        with ExitStack() as held:
            self._set_up(held)
            try:
                self._start_host()
                wait_for(lambda: "Listening to plant" in self._host.log.read_text(), "the subscription", PATIENCE)
                for feed in self._feeds.values():
                    feed.start()
                self._cause_faults(kills)
                self._drain()
                self._check()
            except AssertionError as error:
                self._report.faults.append(str(error))
        return self._report

    def _set_up(self, held):
        folder, (postgres, kafka, mqtt) = self._folder, self._servers
        folder.mkdir()
        postgres.clear()
        self._host = Host(folder, self._breakage)
        self._disk = held.enter_context(small_disk(folder / "disk", self._host))
        self._lake = held.enter_context(small_disk(folder / "lake", self._host))
        held.callback(self._host.close)
        self._store, self._report.disk = self._disk.folder / "store.duckdb", self._disk.kind
        files = (DropFeed if self._is_odd else LogFeed)(folder / "input")
        self._feeds = {"files": files, "kafka": KafkaFeed(kafka, in_group=self._is_odd), "mqtt": MqttFeed(mqtt)}
        for feed in self._feeds.values():
            held.enter_context(closing(feed))
        sources = {name: feed.source for name, feed in self._feeds.items()}
        write_jobs(folder / "jobs", sources, postgres.port, self._lake.folder)
        self._background = held.enter_context(ThreadPoolExecutor())

    def _start_host(self):
        self._host.start(self._folder / "jobs", self._store)

    def _count(self, counts, name):
        counts[name] += 1
        self._host.note(name)

    def _shuffled(self, items):
        """Without end, and each once before any comes again, so that a short round has them all."""
        while True:
            yield from self._random.sample(items, len(items))

    def _cause_faults(self, kills):
        random, self._moments = self._random, self._shuffled(MOMENTS)
        outages = [self._postgres_down, self._delta_full, self._store_held, self._disk_full]
        changes = [self._reload, self._reload, self._restart] + ([] if self._is_odd else [self._rotate] * 3)
        others = self._shuffled([partial(self._begin, each) for each in outages] + changes)
        killers = self._shuffled(
            [self._kill_at_moment] * 4 + [self._kill_anywhere] * 3 + [self._kill_worker] * 2 + [self._kill_in_start]
        )
        for _ in range(kills):
            kill = next(killers)
            if kill != self._kill_in_start:
                self._host.wait_for_work()
            for _ in range(random.randint(1, 2)):
                next(others)()
            time.sleep(random.uniform(0, 0.8))
            self._count(self._report.kills, kill())
            if not self._host.pid:
                self._start_host()
        for outage in self._outages.values():
            outage.result()
        self._host.wait_for_work()

    # The kills. Each says what it hit.

    def _kill_at_moment(self):
        moment = next(self._moments)
        return f"host, {moment}" if self._host.kill_at(moment, _AIM_SECONDS) else "host, at a random time"

    def _kill_anywhere(self):
        self._host.kill()
        return "host, at a random time"

    def _kill_in_start(self):
        self._host.kill()
        return "host, without waiting for its start"

    def _kill_worker(self):
        was_running = self._host.kill_worker(Random(self._random.random()), _AIM_SECONDS)
        return "worker, running" if was_running else "worker, idle"

    # The changes.

    def _reload(self):
        self._reloads += 1
        write_script(self._folder / "jobs" / self._random.choice(JOBS), self._reloads)
        self._count(self._report.others, "reload")

    def _restart(self):
        self._host.wait_for_work()
        self._host.stop()
        self._start_host()
        self._host.wait_for_work()
        self._count(self._report.others, "restart by SIGTERM")

    def _rotate(self):
        self._feeds["files"].rotate(copy=self._random.random() < 0.5, compress=self._random.random() < 0.5)
        self._count(self._report.others, "rotation")

    # The outages. They go on through kills and starts, and may overlap.

    def _begin(self, outage):
        def last(context, seconds):
            with context as name:
                self._count(self._report.others, name)
                time.sleep(seconds)

        if earlier := self._outages.get(outage):
            earlier.result()
        context = outage(Random(self._random.random()))
        self._outages[outage] = self._background.submit(last, context, self._random.uniform(0.3, 2.5))

    @contextmanager
    def _postgres_down(self, random):
        crash = random.random() < 0.5
        with self._servers.postgres.down(crash=crash):
            yield "PostgreSQL crashed" if crash else "PostgreSQL stopped"

    @contextmanager
    def _delta_full(self, random):
        with self._lake.full(random.randrange(2**14)):
            yield "Delta's disk full"

    @contextmanager
    def _disk_full(self, random):
        with self._disk.full(random.randrange(2**16)):
            yield "the store's and journals' disk full"

    @contextmanager
    def _store_held(self, random):
        def connect():
            with suppress(duckdb.Error):  # The host has it, or there is none yet.
                return self._store.exists() and duckdb.connect(self._store, read_only=read_only)

        read_only = random.random() < 0.5
        with wait_for(connect, "a turn at the store", PATIENCE):
            yield "the store held by a reader" if read_only else "the store held by a writer"

    # The end.

    def _drain(self):
        """The host has to catch up by itself. If it does not, the check says what is missing."""
        for feed in self._feeds.values():
            feed.finish()
        most, last_progress = 0, time.monotonic()
        while time.monotonic() < last_progress + PATIENCE / 2:
            time.sleep(0.5)
            found = [self._arrived(job, query) for job in JOBS for query in (self._ask_postgres, self._ask_delta)]
            if all(is_all for _, is_all in found) and not self._files_left():
                break
            if (total := sum(count for count, _ in found)) > most:
                most, last_progress = total, time.monotonic()
        self._host.stop()

    def _arrived(self, job, query):
        [(count,)] = query(job, f"{job}_rows", f"SELECT count(DISTINCT id) FROM {job}_rows")
        sent = self._feeds[job].sent
        return count, count >= sent - sent // BAD_EVERY

    def _files_left(self):
        return sorted(self._feeds["files"].folder.iterdir()) if self._is_odd else []

    def _check(self):
        report = self._report
        with duckdb.connect(self._store, read_only=True) as store:
            queries = {
                "the store": lambda job, table, sql: store.execute(sql).fetchall(),
                "PostgreSQL": self._ask_postgres,
                "Delta": self._ask_delta,
            }
            for job, feed in self._feeds.items():
                sinks = {name: read_contents(job, query) for name, query in queries.items()}
                rejects = store.execute("SELECT raw FROM rejects WHERE job = ?", [job]).fetchall()
                rejected = [json.loads(raw)["id"] if raw.endswith(b"}") else -1 for (raw,) in rejects]
                may_repeat = self._host.may_repeat if job == "mqtt" else Counter()
                report.faults += [f"{job}: {each}" for each in find_faults(feed.sent, sinks, rejected, may_repeat)]
                report.messages[job] = feed.sent
                if job == "mqtt":
                    ids = [*(row.id for row in sinks["the store"].rows), *rejected]
                    report.repeats, report.allowed_repeats = len(ids) - len(set(ids)), may_repeat.total()
        if left := self._files_left():
            report.faults.append(f"{len(left)} files were not deleted, such as {left[0]}")
        report.faults += [f"the log has {line}" for line in self._host.crashes[:3]]
        for file in self._host.log, *self._disk.folder.rglob("*"):
            if file.is_file() and SECRET.encode() in file.read_bytes():
                report.faults.append(f"the password is in {file}")

    def _ask_postgres(self, job, table, sql):
        return self._servers.postgres.query(sql)

    def _ask_delta(self, job, table, sql):
        from deltalake import DeltaTable

        with duckdb.connect(config={"threads": 1}) as connection:
            connection.register(table, DeltaTable(self._lake.folder / job / table).to_pyarrow_dataset())
            return connection.execute(sql).fetchall()
