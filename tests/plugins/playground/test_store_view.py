import json
import re

import pytest

from tests.support.project import ROOT

pytestmark = pytest.mark.slow


def test_the_lorawan_temperatures_chart_from_the_store(project, visit, shared):
    uplinks = shared / "data/lorawan_chirpstack_uplinks.jsonl"
    job = project.job((ROOT / "tests/benchmarks/scripts/lorawan.py").read_text(), name="lorawan")
    project.cli("run", job, "--input", uplinks)
    expected = {}
    for uplink in map(json.loads, uplinks.read_text().splitlines()):
        if (degrees := uplink.get("object", {}).get("temperature")) is not None:
            expected.setdefault(uplink["devEUI"], set()).add((uplink["_timestamp"], degrees))

    user = visit()
    user.tab("Store")
    user.sees(".job", re.compile("lorawan.*Done.*2,400 messages read"))
    user.page.get_by_label("Series", exact=True).fill("object.temperature")
    user.page.get_by_role("option", name="object.temperature", exact=True).click()
    total = project.query("SELECT count(*) FROM points WHERE name = 'object.temperature'")[0][0]
    user.sees(".chart-pane .aside", f"{total:,} points in {len(expected)} line")
    for device in expected:
        user.sees(".chart text", device)
    drawn = user.page.locator(".chart").evaluate("chart => getElement(chart).chart.getOption().series")
    for line in drawn:
        pairs, wanted = set(map(tuple, line["data"])), expected[line["name"]]
        assert pairs <= wanted and len(pairs) > min(len(wanted), 1200) / 4
        assert max(value for _, value in pairs) == max(value for _, value in wanted)
    assert {line["name"] for line in drawn} == set(expected)


def test_a_reject_opens_in_the_editor_and_is_replayed_after_the_fix(project, visit):
    project.job(name="another")
    job = project.job('app.WritePoint("t", input.Json["temp"])')
    project.write_lines("inbox/a.jsonl", [{"temp": 1}, {"Temp": 2}, {"nothing": 3}])
    project.cli("run", job, status=3)
    user = visit()
    user.tab("Store")
    user.sees(".job", re.compile("another.*No finished run"))
    user.sees(".job.active", "Done, with rejects")
    user.sees(".reject", "a.jsonl, line 2")
    user.press("Open")
    user.sees(".message-pane .cm-content", '"Temp": 2')
    user.sees(".problem", "KeyError")
    user.paste("script", 'app.WritePoint("t", input.Json.get("temp") or input.Json["Temp"])')
    user.sees(".status.good", "1 record")

    user.tab("Store")
    user.press("Replay")
    user.press("Save and replay")
    user.sees(".toast", "Replayed 1 message: 1 record written, 0 still rejected")
    user.sees_no(".reject", "line 2")
    user.press("Replay all")
    user.sees(".toast.bad", "1 still rejected")
    assert project.query("SELECT value FROM points ORDER BY value") == [(1,), (2,)]
    assert project.query("SELECT count(*) FROM rejects") == [(1,)]
