"""Runs a long campaign, and prints its report. The exit status is 1 if it found a fault."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from tests.campaign.forkserver import BREAKAGES
from tests.campaign.round import Report, Round, Servers
from tests.support.kafka import RealBroker
from tests.support.mqtt import Mosquitto
from tests.support.postgres import running_postgres


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--round", type=int, default=20, metavar="KILLS", help="the kills between two checks")
    parser.add_argument("--break", choices=BREAKAGES, dest="breakage", help="break the host on purpose")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers and mounts go too.

    folder, total, started = Path(tempfile.mkdtemp(prefix="pointsmith-campaign-")), Report(), time.monotonic()
    with ExitStack() as held:
        servers = Servers(
            held.enter_context(running_postgres()),
            held.enter_context(closing(RealBroker(folder / "kafka"))),
            held.enter_context(closing(Mosquitto(folder / "mosquitto"))),
        )
        for number, done in enumerate(range(0, options.kills, options.round)):
            place = folder / f"round-{number}"
            this_round = Round(place, servers, options.seed, number, options.breakage)
            report = this_round.run(min(options.round, options.kills - done))
            total.add(report)
            print(
                f"Round {number}: {total.kills.total()} kills after {time.monotonic() - started:.0f} s. "
                f"{report.messages.total():,} messages, {report.repeats} MQTT repeats.",
                f"FAILED, and kept in {place}:" if report.faults else "Passed.",
                *(f"\n  {fault}" for fault in report.faults),
                flush=True,
            )
            if not report.faults:
                shutil.rmtree(place)
    if not total.faults:
        shutil.rmtree(folder)

    for title, counts in ("Kills", total.kills), ("Other faults", total.others), ("Messages", total.messages):
        print(f"\n{title}: {counts.total():,}", *(f"{counts[name]:9,}  {name}" for name in sorted(counts)), sep="\n")
    print(f"\nThe full disk was {total.disk}.")
    print(f"MQTT repeats: {total.repeats:,}, of {total.allowed_repeats:,} messages that were in doubt at a kill.")
    print(f"Seed {options.seed}: {len(total.faults) or 'no'} faults found.")
    return bool(total.faults)


sys.exit(main())
