"""The console in Chromium, beside `serve` with a real Mosquitto and PostgreSQL."""

import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.benchmarks.bench import Figure
from tests.benchmarks.measure import POINTSMITH
from tests.benchmarks.service import listening
from tests.plugins.playground.conftest import FLAGS, Visitor
from tests.support.postgres import running_postgres
from tests.support.servers import library, program

WITH_POSTGRES = 5
"""How many of the fifty listeners write to PostgreSQL too."""
# Each job has 20 devices with five names. Half of the points are the first job's, so a tenth are on its chart.
SERIES = """
INSERT INTO _pointsmith.series
SELECT $first + n, 'listener' || n // 100, 'device-' || n // 5 % 20, 'axis' || n % 5, '{}', 'float'
FROM range(5000) t(n)
"""
READINGS = """
INSERT INTO _pointsmith.readings
SELECT $first + CASE WHEN n % 2 = 0 THEN n // 2 % 100 ELSE 100 + n // 2 % 4900 END,
    to_timestamp($now - ($count - n) / 20), n // 10 % 20 + sin(n / 1e5) + random(), NULL, 192, 1, n
FROM range($count) t(n)
"""
UNTIL_DRAWN = """async (option) => {
    const frame = () => new Promise(requestAnimationFrame), start = performance.now();
    const extent = document.querySelector(".extent"), before = extent.textContent;
    option.click();
    while (extent.textContent === before || document.querySelectorAll(".chart svg path").length < 40) await frame();
    await frame();
    return (performance.now() - start) / 1000;
}"""


@contextmanager
def console(bench, name, at):
    """The playground is not told where the store is."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    command = [*POINTSMITH, "playground", bench.folder / name / "jobs", "--no-open"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process,
        sync_playwright() as playwright,
    ):
        try:
            with playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS) as browser:
                page = browser.new_page(viewport={"width": 1440, "height": 900})
                page.goto(f"{process.stdout.readline().strip()}&{at}")
                yield Visitor(page)
        finally:
            process.terminate()


def sinks(postgres):
    return [{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}]


def spread(seconds):
    return f"{max(seconds):.2f} s at worst, {statistics.median(seconds):.2f} s median"


def console_delays(bench):
    def until_seen(selector, text):
        start = time.monotonic()
        found = "([selector, text]) => [...document.querySelectorAll(selector)].some(e => e.textContent.includes(text))"
        user.page.wait_for_function(found, arg=[selector, text], polling=20, timeout=120_000)
        return time.monotonic() - start

    with (
        running_postgres() as postgres,
        listening(bench, "console", 1, sinks=sinks(postgres)) as listeners,
        console(bench, "console", "view=data&name=motor.rpm") as user,
    ):
        until_seen(".extent", "1 point")
        points = []
        for count in range(2, 14):
            time.sleep(count * 0.37 % 1)  # At any moment of the page's pulse.
            listeners.publish(1)
            points.append(until_seen(".extent", f"{count} points"))
        user.tab("Jobs")
        shown = {}
        with postgres.down():
            listeners.publish(1)
            shown["PostgreSQL"] = until_seen(".jobs-pane td", "Sink down")
        until_seen(".jobs-pane td", "Listening")
        with listeners.broker.down():
            shown["the broker"] = until_seen(".jobs-pane td", "Disconnected")
        until_seen(".jobs-pane td", "Listening")
        listeners.processes[0].kill()
        shown["`serve`"] = until_seen(".jobs-pane td", "Stopped")
    yield Figure("From an MQTT send to its point on an open chart", spread(points), "3 s", max(points) <= 3)
    for what, seconds in shown.items():
        yield Figure(f"Until the console shows that {what} has stopped", f"{seconds:.1f} s", "30 s", seconds <= 30)


def delays_to_postgres(listeners, postgres, seconds):
    """Publishes for that long, and returns the delay of each message that goes to PostgreSQL."""
    first, delays, deadline = len(listeners.sent), {}, time.monotonic() + seconds + 60
    publisher = threading.Thread(target=listeners.publish, args=[seconds])
    publisher.start()
    with library("psycopg").connect(postgres.dsn, autocommit=True) as connection:
        while publisher.is_alive() or len(delays) < seconds * WITH_POSTGRES:
            assert time.monotonic() < deadline, "Some messages never reached PostgreSQL."
            time.sleep(0.1)
            sql = "SELECT value::INT FROM points WHERE name = 'motor.rpm' AND value >= %s"
            found, now = connection.execute(sql, [first]).fetchall(), time.monotonic()
            for (number,) in found:
                delays.setdefault(number, now - listeners.sent[number])
    return list(delays.values())


def console_at_scale(bench):
    """Fifty listeners each take a message a second throughout."""
    count, name, draws = 20 * bench.count, "console at scale", {"listener0": [], "listener1": []}

    def own(number):
        return {"sinks": sinks(postgres)} if number < WITH_POSTGRES else {}

    with running_postgres() as postgres, listening(bench, name, 50, own=own) as listeners:
        with listeners.store.transaction() as connection:
            [(first,)] = connection.execute("SELECT max(id) + 1 FROM _pointsmith.series").fetchall()
            connection.execute(SERIES, {"first": first})
            connection.execute(READINGS, {"first": first, "now": time.time(), "count": count})
        listeners.store.checkpoint()
        listeners.publish(5)
        closed = delays_to_postgres(listeners, postgres, 20)
        with console(bench, name, "view=data&job=listener0") as user, ThreadPoolExecutor() as threads:
            user.sees(".extent", "20 lines")
            following = delays_to_postgres(listeners, postgres, 20)
            clicking = threads.submit(delays_to_postgres, listeners, postgres, 30)
            while not clicking.done():
                for job in "listener1", "listener0":
                    user.page.locator(".picker").click()
                    draws[job].append(user.page.get_by_role("option", name=job, exact=True).evaluate(UNTIL_DRAWN))
    for job, points in ("listener1", count // 490), ("listener0", count // 10):
        what = f"Drawing a chart of {points:,} points, of {count:,} in the store, beside fifty listeners"
        yield Figure(what, f"{spread(draws[job])}, of {len(draws[job])}", "2 s", max(draws[job]) <= 2)
    for what, delays in ("no page", closed), ("that chart open", following), ("chart after chart", clicking.result()):
        yield Figure(f"From an MQTT send to PostgreSQL, with {what}", spread(delays), "2 s", max(delays) <= 2)
