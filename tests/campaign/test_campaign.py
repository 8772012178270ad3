from collections import Counter

import pytest

from tests.campaign.check import Contents, Row, find_faults
from tests.campaign.round import Round, Servers
from tests.support.kafka import real_kafka as real_kafka
from tests.support.mqtt import mqtt as mqtt


@pytest.fixture
def servers(postgres_server, real_kafka, mqtt):
    return Servers(postgres_server, real_kafka, mqtt)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_short_campaign_loses_and_doubles_nothing(tmp_path, servers):
    report = Round(tmp_path / "round", servers, seed=1, number=0).run(kills=10)
    assert report.faults == []
    assert report.kills.total() == 10 and len(report.others) >= 7 and min(report.messages.values()) > 500


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_host_that_forgets_its_state_is_found_out(tmp_path, servers):
    report = Round(tmp_path / "round", servers, seed=1, number=1, breakage="state").run(kills=1)
    assert any("state does not follow" in fault for fault in report.faults), report.faults


def contents(*ids, clock=0):
    rows, chain = [], 0
    for count, each in enumerate(ids, 1):
        rows.append(Row(count, each, chain := chain * 31 + each, clock, 0))
    return Contents(rows, [(row.n, row.clock, 0) for row in rows])


@pytest.mark.parametrize(
    ("store", "other", "rejected", "fault"),
    [
        (contents(1, 3, 2), None, [], None),
        (contents(1, 2, 3, 3), None, [], None),
        (contents(1, 2, 3, 3, 3), None, [], "1 messages doubled"),
        (contents(1, 2, 2, 3), None, [], "1 messages doubled"),
        (contents(1, 3), None, [], "1 messages lost"),
        (contents(1, 3), None, [2], "1 good messages rejected"),
        (contents(1, 2, 3), contents(1, 2), [], "1 rows that Delta lacks"),
        (contents(1, 2, 3), contents(1, 2, 3, clock=1), [], "3 points that only Delta has"),
    ],
)
def test_the_check_allows_only_the_repeats_that_a_kill_explains(store, other, rejected, fault):
    faults = find_faults(3, {"the store": store, "Delta": other or store}, rejected, may_repeat=Counter([3]))
    assert fault in " ".join(faults) if fault else not faults
