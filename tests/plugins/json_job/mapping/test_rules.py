import copy
import re

import pytest
from pydantic import ValidationError

from pointsmith import JobError, Reject
from tests.support.mapping import build_mapping, commands_of, run_mapping

PUMP = {"id": "Pump 7", "rpm": 1200, "on": True, "mode": "eco", "motor": {"amps": [1.5, 2], "make": "M"}, "gap": None}


def lines(data, *mappings, **options):
    """The commands, without the entity and time where those are the defaults."""
    text = commands_of(run_mapping(data, *mappings, **options))
    return [set(line.split()) - {"e:job", "d:2024-05-15T10:30:00.000Z"} for line in text.splitlines()]


def words(*commands):
    return [set(command.split()) for command in commands]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, ["series m:rpm=1200 m:motor.amps.0=1.5 m:motor.amps.1=2"]),
        ({"depth": 2, "entity_field": "id", "entity_prefix": "A."}, ["series e:a.pump_7 m:rpm=1200"]),
        ({"depth": 1, "entity_field": "name", "default_entity": "${FILE}"}, ["series e:a.json m:rpm=1200"]),
        ({"depth": 1, "entity_expression": "p${id?keep_after(' ')}"}, ["series e:p7 m:rpm=1200"]),
        (
            {"included_fields": "on, motor", "excluded_fields": ["*.0"]},
            ["series t:on=true t:motor.make=M m:motor.amps.1=2"],
        ),
        ({"included_fields": ["r*", "mo"], "metric_prefix": "p."}, ["series m:p.rpm=1200"]),
        ({"depth": 1, "annotation_fields": ["mode", "on", "rpm"]}, ["series x:mode=eco x:on=true x:rpm=1200"]),
        ({"depth": 1, "custom_tags": {"a": "${mode}-${rpm}", "b": "${gap!}"}}, ["series t:a=eco-1200 m:rpm=1200"]),
        ({"depth": 1, "metric_name_field": "mode", "metric_value_field": "rpm"}, ["series m:eco=1200"]),
        (
            {"depth": 1, "metric_name_field": "first", "metric_value_field": "motor.amps.0"},
            ["series m:rpm=1200 m:first=1.5"],
        ),
        ({"depth": 1, "metric_name_field": "mode", "metric_value_field": "gap"}, ["series m:rpm=1200"]),
        ({"entity_field": "$.rpm", "included_fields": ["rpm", "*.1"]}, ["series e:1200 m:motor.amps.1=2"]),
        (
            {"renamed_fields": {"rpm": "speed", "motor.amps.0": "rpm", "absent": "x"}},
            ["series m:speed=1200 m:rpm=1.5 m:motor.amps.1=2"],
        ),
        (
            {"depth": 1, "field_expressions": {"rpm": "${rpm / 60}", "n": "${id?keep_after(' ')?number}", "z": "${z}"}},
            ["series m:rpm=20 m:n=7"],
        ),
        (
            {"entity_field": "id", "property_default_type": "info", "property_key_fields": ["make"]},
            ["property t:info e:pump_7 k:make=M v:on=true v:mode=eco"],
        ),
        (
            {"property_type_field": "mode", "property_value_fields": ["rpm"], "custom_tags": {"k": 1}, "depth": 1}
            | {"series": True},
            ["series t:k=1 m:rpm=1200", "property t:eco k:k=1 v:rpm=1200"],
        ),
        ({"depth": 1, "property_default_type": "info", "property": False}, ["series m:rpm=1200"]),
        ({"message": True, "custom_tags": {"a": "b"}}, ['message t:a=b m:""']),
        (
            {"depth": 1, "entity_field": "id", "message_field": "mode", "message_tag_fields": ["*"]}
            | {"message_default_type": "state", "message_source_field": "motor.make"},
            ["message e:pump_7 t:type=state t:source=M t:rpm=1200 t:on=true m:eco"],
        ),
    ],
)
def test_each_setting_shapes_the_records_and_leaves_the_message_alone(rules, expected):
    data = copy.deepcopy(PUMP)
    assert lines(data, rules) == words(*expected)
    assert data == PUMP


def test_keys_with_dots_keep_their_own_names():
    data = {"pm2.5": 7, "pm2": {"5": 8}}
    assert lines(data, {}) == words("series m:['pm2.5']=7 m:pm2.5=8")
    assert lines(data, {"excluded_fields": ["pm2.5"]}) == words("series m:['pm2.5']=7")
    assert lines(data, {"excluded_fields": ["['pm2.5']"]}) == words("series m:pm2.5=8")


def test_a_value_in_a_string_keeps_every_digit():
    output = run_mapping(
        {"v": "18446744073709551615"}, {"metric_name_field": "${ITEM}", "metric_value_field": "v"}, item="n"
    )
    assert (output.names, output.values) == (["n"], [18446744073709551615])


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"time_field": "day+clock", "time_format": "dd.MM.yyyy+HH:mm", "time_zone": "Asia/Tokyo"}, "2024-02-01T00:15"),
        ({"time_field": "$.epoch", "time_format": "seconds"}, "2023-11-14T22:13"),
        ({"time_field": "absent", "time_default": "now"}, "2024-05-15T10:30"),
        ({"time_default": "yesterday"}, "2024-05-14T00:00"),
        ({"time_default": "${FILE?keep_before('.')}", "time_format": "yyyyMMdd"}, "2020-06-07T00:00"),
        ({"time_default": "2021", "time_format": "yyyy"}, "2021-01-01T00:00"),
    ],
)
def test_the_time_comes_from_the_field_or_else_the_default(rules, expected):
    data = {"day": "01.02.2024", "clock": "09:15", "epoch": 1_700_000_000, "v": 1}
    assert f" d:{expected}:" in commands_of(run_mapping(data, rules, origin="/in/20200607.json"))


def test_objects_before_the_minimum_time_are_counted():
    data = [{"t": "2024-05-14T23:59:59Z", "v": 1}, {"t": "2024-05-15T00:00:00Z", "v": 2}]
    output = run_mapping(data, {"time_field": "t", "minimum_time": "today"})
    assert output.values == [2]
    assert output.skips == [(0, "objects before minimum_time", 1)]


def test_entities_are_replaced_from_a_table_or_a_list():
    data, rules = [{"id": "A", "v": 1}, {"id": "B", "v": 2}], {"entity_field": "id"}
    expected = words("series e:north_gate m:v=1", "series e:b m:v=2")
    assert lines(data, rules, replacement_table={"A": "North Gate"}) == expected
    assert (
        lines(data, rules, replacement_table="names", item_lists={"names": ["#old=new", "A = North Gate"]}) == expected
    )


def test_a_lookup_list_is_fetched_before_the_run():
    lists = {"sites": {"command": ["echo", "A=north"]}}
    rules = {"entity_expression": "${LOOKUP('sites', id)}"}
    assert lines({"id": "A", "v": 1}, rules, item_lists=lists) == words("series e:north m:v=1")


def test_a_path_from_the_root_also_finds_what_the_source_kept():
    assert lines({"v": 1}, {"entity_field": "$.meta.site"}, envelope={"meta": {"site": "x"}}) == words(
        "series e:x m:v=1"
    )


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"time_field": "ts"}, "the time_field, ts, is missing or null. Set time_default"),
        ({"time_field": "mode", "time_format": "yyyy"}, "the time 'eco' does not fit 'yyyy'"),
        ({"entity_field": "ID"}, "Did you mean 'id'?"),
        ({"entity_field": "motor"}, "where one value is needed"),
        ({"entity_field": "$.motor.amps.*"}, "matches 2 values"),
        ({"default_entity": "${HOST}"}, "names no host"),
        ({"default_entity": "${ITEM}"}, "there is no current item"),
        ({"default_entity": "${PARENT}"}, "the entity is empty"),
        ({"metric_name_field": "m", "metric_value_field": "mode"}, "'eco' is not a number"),
        ({"metric_name_field": "m", "metric_value_field": "rmp"}, "Did you mean 'rpm'?"),
        ({"metric_name_field": "gap", "metric_value_field": "rpm"}, "the metric_name_field, gap, is missing or null"),
        ({"renamed_fields": {"rpm": "mode"}}, "there is a field mode already"),
        ({"renamed_fields": {"on": "rpm.x"}}, "rpm is no object"),
    ],
)
def test_an_object_that_does_not_fit_is_a_reject_that_names_the_cause(rules, cause):
    with pytest.raises(Reject, match=re.escape(cause)):
        run_mapping(PUMP, rules)


def test_a_reject_points_at_its_object():
    with pytest.raises(Reject) as caught:
        run_mapping({"a/b": [{"id": 1}, {}]}, {"json_path": "$['a/b']", "entity_field": "id"})
    assert caught.value.pointer == "/a~1b/1"


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"metric_name_field": "m"}, "go together"),
        ({"property_key_fields": ["a"]}, "a property needs a type"),
        ({"series": False}, "writes nothing"),
        ({"included_fields": ["a..b"]}, "from character 2"),
        ({"included_fields": ["$.a"]}, "is a JSON Path"),
        ({"renamed_fields": {"a": "c", "b": "c"}}, "the same name"),
        ({"custom_tags": {"a": "${LOOKUP('x', a)}"}}, "item_lists has no list 'x'"),
        ({"json_path": "$.${PARENT}"}, "PARENT is not a placeholder of this setting"),
        ({"time_default": "noon"}, "time_default is no calendar expression"),
    ],
)
def test_wrong_settings_are_refused_when_the_job_loads(rules, cause):
    with pytest.raises((ValidationError, JobError), match=re.escape(cause)):
        build_mapping(rules)


def test_a_job_streams_an_array_into_the_store_and_names_its_reject(project):
    rows = [{"id": "a", "t": 1_700_000_000_000, "v": 1}, {"id": "b", "t": "soon", "v": 2}]
    project.write("inbox/day.json", {"site": "north", "rows": rows})
    rules = {"json_path": "$[?(@.v > 0)]", "entity_field": "id", "time_field": "t", "time_format": "milliseconds"}
    rules |= {"metric_name_field": "$.site", "metric_value_field": "v", "custom_tags": {"file": "${FILE}"}}
    source = {"type": "file", "path": "../inbox/*", "each": "/rows", "keep": ["/site"]}
    result = project.cli("run", project.job(source=source, process={"type": "mapping", "mappings": [rules]}), status=3)
    assert "day.json" in result.stderr
    assert "the time 'soon' does not fit 'milliseconds'" in result.stderr
    assert project.query("select entity, name, value, tags->>'file' from points") == [("a", "north", 1, "day.json")]


def test_an_expressions_number_is_a_point_unless_it_is_used_as_text():
    expressions = {"power": "${power?keep_before(' ')}", "id": "${id?keep_after('p')}", "big": "${big + 1}"}
    data = {"power": "12.5 kW", "id": "p007", "big": 10**32}
    assert lines(data, {"field_expressions": expressions, "entity_field": "id"}) == words(
        f"series e:007 m:power=12.5 m:big={10**32 + 1}"
    )


def test_an_object_that_lacks_the_metric_name_of_its_neighbours_is_a_reject():
    with pytest.raises(Reject, match="the metric_name_field, name, is missing"):
        run_mapping([{"v": 2}, {"name": "a", "v": 1}], {"metric_name_field": "name", "metric_value_field": "v"})


@pytest.mark.parametrize(("rules", "hour"), [({}, "12"), ({"time_zone": "Asia/Tokyo"}, "03")])
def test_a_literal_z_means_utc_unless_the_mapping_names_a_zone(project, rules, hour):
    rules = rules | {"time_field": "t", "time_format": "yyyy-MM-dd'T'HH:mm'Z'"}
    job = project.job(process={"type": "mapping", "mappings": [rules]}, timezone="Europe/Berlin")
    sample = project.write("a.json", {"t": "2024-07-01T12:00Z", "v": 1})
    [point] = project.cli("try", job, sample, "--format", "jsonl").records
    assert point["time"] == f"2024-07-01T{hour}:00:00Z"
