import re
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from pointsmith import Reject
from pointsmith.kit.placeholders import Scope
from pointsmith_plugins.json_job.mapping.json_path import PathTemplate
from tests.support.mapping import build_mapping, run_mapping

PLANT = {
    "halls": {
        "east-1": {"pumps": [{"v": 1, "name": "o'b"}, {"v": 2, "name": "b"}, 9]},
        "2024": {"pumps": [{"v": 3, "name": "c"}]},
        "a.b": {"v": 4},
    },
    "idle": [],
    "count": 5,
}


def matched(path, **options):
    return run_mapping(PLANT, {"json_path": path, "depth": 1, "included_fields": ["v"]}, **options).values


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("$.halls.east-1.pumps", [1, 2]),
        ("$.halls.*.pumps[*]", [1, 2, 3]),
        ("$.halls.2024.pumps.0", [3]),
        ("$.halls.['a.b']", [4]),
        ("$.halls['2024' | \"east-1\", '2024'].pumps", [3, 1, 2]),
        ("$..pumps[-2]", [2]),
        ("$..pumps[0,1]", [1, 2, 3]),
        ("$..pumps[1:]", [2]),
        ("$..*", [4, 1, 2, 3]),
        ("$..pumps[?(@.v >= 2 && @.v < $.count)]", [2, 3]),
        ("$..pumps[?(@.name in ['b', ']'])]", [2]),
        ("$..pumps[?(@.name nin ['b', ' nin '])]", [1, 3]),
        ("$..pumps[?(@.name =~ /[BC]/i)]", [2, 3]),
        ("$..pumps[?(@.name =~ /o'.*/)]", [1]),
        ("$.halls.*[?(@.v == 4)]", [4]),
        ("$.halls['${DATE_ITEM('now - 2 * year', 'null', 1, 'YEAR', 'yyyy')}'].pumps", [3]),
    ],
)
def test_a_path_picks_its_objects_once_each(path, expected):
    assert matched(path) == expected


@pytest.mark.parametrize(
    ("path", "item", "expected"),
    [
        ("$.halls.${ITEM}", "a.b", [4]),
        ("$.halls.east-1.pumps[${ITEM}]", "1", [2]),
        ("$..pumps[?(@.name == '${ITEM}')]", "o'b", [1]),
        ("$..pumps[?(@.v == ${ITEM})]", "3", [3]),
        ("$.halls.${ITEM}", "*", []),
        ("$.halls['${ITEM}'].pumps", "2024','east-1", []),
        ("$..pumps[?(@.name == '${ITEM}')]", "x' || @.v > 0 || @.name == 'x", []),
        ("$..pumps[?(@.v == ${ITEM})]", "0 || @.v", []),
        ("$..pumps[?(@.name =~ /${ITEM}/)]", ".*/", []),
    ],
)
def test_an_item_in_a_path_stays_text(path, item, expected):
    assert matched(path, item=item, allow_empty=True) == expected


@pytest.mark.parametrize("path", ["$.idle", "$.idle[*]", "$.idle[?(@.v)]", "$.idle.*.inner"])
def test_an_empty_array_is_no_error(path):
    assert matched(path) == []


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("$.hals.*", "$.hals.* matches nothing. The message's keys are: halls, idle, count."),
        ("$.count", "matches values but no object"),
        ("$.*.pmups", "matches nothing"),
    ],
)
def test_a_path_that_finds_no_object_is_a_reject(path, cause):
    with pytest.raises(Reject, match=re.escape(cause)):
        matched(path)


def test_a_misspelt_path_is_a_reject_even_beside_an_empty_array():
    with pytest.raises(Reject, match="matches nothing"):
        run_mapping({"a": [], "b": [{"pumps": {"v": 1}}]}, {"json_path": "$.*.*.pmups"})


def test_one_mapping_that_matches_is_enough_and_the_others_are_counted():
    output = run_mapping(PLANT, {"json_path": "$.absent"}, {"depth": 1})
    assert output.values == [5]
    assert output.skips == [(0, "messages in which the JSON Path $.absent finds no object", 1)]


def test_allow_empty_counts_the_message():
    assert run_mapping({}, {"json_path": "$.a"}, allow_empty=True).skips == [
        (0, "messages that no JSON Path matches", 1)
    ]


@pytest.mark.parametrize(
    ("path", "cause"),
    [("a.b", "starts with $"), ("$.${ITEM}[", "character 10"), ("$.a[b]", "brackets hold"), ("$[?(@.a ==)]", "filter")],
)
def test_a_malformed_path_is_refused_when_the_job_loads(path, cause):
    with pytest.raises(ValidationError, match=re.escape(cause)):
        build_mapping({"json_path": path})


@pytest.mark.parametrize("path", ["$..[?(@.name)]", "$..*..[?(@.name)]", "$..[?(@.name)]..name"])
def test_a_search_at_any_depth_finds_each_element_once(path):
    matches, _ = PathTemplate(path, ()).find(PLANT, Scope(now=0, zone=ZoneInfo("UTC")))
    assert len(matches) == 3
