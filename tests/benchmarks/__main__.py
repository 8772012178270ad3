"""Runs the benchmarks and prints their table. docs/performance.md has the method."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.benchmarks import (
    console,
    delta,
    history,
    kafka,
    mqtt,
    outputs,
    scale,
    service,
    speed,
    state,
    store,
    webhook,
    windows,
)
from tests.benchmarks.bench import Bench

BENCHMARKS = {
    function.__name__: function
    for function in (
        *(speed.walk, speed.callback, speed.mapping, speed.lorawan, speed.workers),
        *(outputs.file_outputs, outputs.line_protocol, outputs.postgres),
        *(scale.ten_times, scale.one_array, scale.many_files, scale.start_up),
        state.windows,
        *(windows.walk_with_windows, windows.quix, windows.many_series, windows.alarm_delay),
        *(store.bulk_inserts, store.replacing),
        *(service.one_listener, service.fifty_listeners, service.levelling_off),
        *(kafka.kafka, mqtt.backlog, mqtt.bursts, mqtt.outage),
        webhook.webhook,
        *(console.console_delays, console.console_at_scale),
        delta.delta_listener,
        *(history.history_cost, history.diff),
        *(speed.dlt_points, speed.dlt_rows),
    )
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(BENCHMARKS)}")
    parser.add_argument("--count", type=int, default=1_000_000, help="messages in the workload")
    parser.add_argument("--rounds", type=int, default=3, help="paired runs, of which the median counts")
    options = parser.parse_args()
    all_met = True
    print("| Benchmark | Measured | Target | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.count, options.rounds)
        for name in options.names or BENCHMARKS:
            for figure in BENCHMARKS[name](bench):
                verdict = "met" if figure.met else "**missed**"
                print(f"| {figure.what} | {figure.measured} | {figure.target} | {verdict} |", flush=True)
                all_met &= figure.met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
