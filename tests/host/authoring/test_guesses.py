import pytest

from pointsmith.authoring.drafts import draft_process
from pointsmith.authoring.guesses import guess_each, guess_fields
from tests.support.scripts import script as script

MOMENT = "2023-11-14T22:13:20Z"


def written(script, message):
    """The entity, time, names and values that the parser drafted from a message gives for it."""
    output = script(draft_process([message]).parser).feed(message).output
    [(_, _, entity, time, *_)] = output.groups
    return entity, time, output.names, output.values


@pytest.mark.parametrize(
    "stamp",
    [
        1700000000,
        1700000000.0,
        1700000000000,
        1700000000000000,
        "1700000000000000000",
        "1700000000",
        "2023-11-15T03:43:20+05:30",
        "2023/11/14 22:13:20",
        "14.11.2023 22:13:20",
        "Tue, 14 Nov 2023 22:13:20 GMT",
        "11/14/2023 10:13:20 PM",
        "14/11/2023 22:13:20",
        "11/14/2023 02:13:20 PM PST",
        20231114221320,
        "/Date(1700000000000)/",
    ],
)
def test_a_drafted_parser_reads_the_time_as_it_is_written(script, stamp):
    message = {"head": {"timeStamp": stamp}, "device": {"id": "d1"}, "v": 1}
    assert written(script, message) == ("d1", 1700000000 * 10**6, ["v"], [1])


@pytest.mark.parametrize(
    "message",
    [
        {"uptime": 1700000000},
        {"bytes": 1700000000},
        {"time": 12},
        {"time": "18:28"},
        {"date": "01/02/2024"},
        {"expires_at": MOMENT},
        {"firmware": {"date": MOMENT}},
        {"timestamp": 4000000000},
        {"time": "1970-01-01T00:00:07Z"},
        {"a": {"serial": "x"}, "b": {"serial": "y"}},
        {"name": "heartbeat"},
        {"wifi": {"id": 3, "name": "home"}},
        {"id": 1.5, "device": ""},
    ],
)
def test_what_only_looks_like_a_time_or_a_device_is_not_taken(message):
    guess = guess_fields([message])
    assert guess.time is guess.device is None


def test_a_field_that_every_message_has_beats_a_better_name():
    messages = [{"timestamp": MOMENT, "seen": MOMENT, "device": "d", "mac": "m"}] * 4 + [{"seen": MOMENT, "mac": "m"}]
    assert guess_fields(messages).required == ["/seen", "/mac"]


def test_awkward_keys_and_values_stay_text_in_the_parser(script):
    message = {'a/"b\n\\~': {"device_id": 'x"\napp.Skip()\u2028', "ts": MOMENT}, "v": 1}
    assert written(script, message) == ('x"\napp.Skip()\u2028', 1700000000 * 10**6, ["v"], [1])


def test_numbers_that_all_come_as_text_are_made_numbers(script):
    assert written(script, {"v": "1.5"})[-1] == [1.5]
    assert "NumericStrings" not in draft_process([{"v": 1.5, "code": "007"}]).parser


READINGS = [{"ts": MOMENT, "v": 1}, {"ts": "2023-11-14T22:14:20Z", "v": 2}]


@pytest.mark.parametrize(
    ("document", "each"),
    [
        (READINGS, ""),
        ({"device": "d", "a/b": {"readings": READINGS}}, "/a~1b/readings"),
        ({"device": "d", "ts": MOMENT, "gateways": READINGS}, None),
        ({"fans": READINGS * 5, "temperatures": READINGS}, None),
        ({"device": "d", "kwh": 3.1, "readings": READINGS * 5}, None),
        ({"phases": [{"v": 1}, {"v": 2}]}, None),
        ([1, 2], None),
    ],
)
def test_a_document_is_split_only_if_it_is_a_list_of_messages(document, each):
    assert guess_each([document]) == each


def test_a_date_is_joined_with_the_time_of_day_beside_it(script):
    message = {"device": "d1", "date": "2023-11-14", "time": "22:13:20", "v": 1}
    assert written(script, message) == ("d1", 1700000000 * 10**6, ["v"], [1])
