import json
import pickle
import random
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from pointsmith import JobContext, JobError, Message, Reject
from pointsmith.tables import Column, Target
from pointsmith_plugins.tables.processor import TablesProcessor, decode_exact_json
from pointsmith_plugins.tables.settings import TablesSettings
from tests.support.scripts import AWKWARD_KEYS, random_value


class Collected:
    def __init__(self):
        self.rows, self.skips = {}, []

    def row(self, table, values):
        self.rows.setdefault(table, []).append(values)

    def skip(self, reason):
        self.skips.append(reason)

    def by_arrival(self, arrival):
        return min


def col(name, data=None, type="auto", source="data", **more):
    return {"name": name, "from": source, "data": name if data is None else data, "type": type, **more}


def build(*tables, **job):
    settings = TablesSettings.model_validate({"tables": [{"table": "t", **table} for table in tables]})
    processor = pickle.loads(pickle.dumps(TablesProcessor(settings, JobContext(name="j", folder=Path(), **job))))
    processor.load()
    return processor


def run(processor, data, **message):
    payload = (data if isinstance(data, str) else json.dumps(data)).encode()
    decode = decode_exact_json if processor.decode == "json-exact" else json.loads
    output = Collected()
    processor.process(Message(payload=payload, data=decode(payload), **message), output)
    return output


def rows(table, data, **message):
    return run(build(table), data, **message).rows.get("t", [])


def reason(table, data):
    with pytest.raises(Reject) as caught:
        rows(table, data)
    return caught.value.reason


def test_a_root_list_gives_a_row_for_each_object_and_empty_children_give_none():
    output = run(build({}, {"table": "kids", "extract": "kids[]"}), [{}, {"v": None}, {"v": 1, "kids": []}])
    assert output.rows == {"t": [{}, {"v": None}, {"v": 1, "kids": []}]}


@pytest.mark.parametrize("data", ["5", '"text"', "null", "[1]", "[{}, [{}]]"])
def test_a_root_that_is_not_objects_is_a_reject(data):
    assert "object" in reason({}, data)


def test_a_missing_value_is_null():
    table = {"cols": [col("a", "x.y", "int"), col("b", "z.y", "text[]"), col("c", "x[3]", "jsonb")]}
    assert rows(table, {"x": 1}) == [{"a": None, "b": None, "c": None}]


@pytest.mark.parametrize(
    ("child", "expected"),
    [({"n": 1}, [1]), ([{"n": 1}, None, {}], [1, None]), ({}, []), ([], []), (None, [])],
)
def test_extract_takes_an_object_or_a_list(child, expected):
    found = rows({"extract": "child", "cols": [col("n", source="extract")]}, {"child": child})
    assert [row["n"] for row in found] == expected


@pytest.mark.parametrize("child", [0, "", False, "none"])
def test_extracting_a_scalar_is_a_reject(child):
    assert f"extract 'child': {json.dumps(child)} is not an object" in reason({"extract": "child"}, {"child": child})


def test_extracted_scalars_go_into_the_column_value():
    assert rows({"extract": "v"}, {"v": [1, [2]]}) == [{"value": 1}, {"value": [2]}]


FARM = {
    "farm": "Hillside",
    "sheds": [{"shed": "A", "pens": [{"pen": 1}, {"pen": 2}]}, {"shed": "B"}, {"shed": "C", "pens": [{"pen": 3}]}],
}


def test_a_row_reads_every_level_of_parent():
    cols = [
        col("farm"),
        col("shed", source="extract", level=1),
        col("pen", source="extract"),
        col("nth_shed", "index", source="row", level=1),
    ]
    found = rows({"extract": ["sheds[]", "pens[]"], "cols": cols}, FARM)
    assert [tuple(row.values()) for row in found] == [
        ("Hillside", "A", 1, 0),
        ("Hillside", "A", 2, 0),
        ("Hillside", "C", 3, 2),
    ]


def test_a_misfit_names_the_table_column_value_and_row():
    table = {"extract": ["sheds[]", "pens[]"], "cols": [col("pen", type="bool", source="extract")]}
    assert reason(table, [{}, FARM]) == (
        "table 't', column 'pen': 2 is not true or false "
        "(item 2 of pens[] in item 1 of sheds[] in record 2 of the message)"
    )


@pytest.mark.parametrize("number", ["1.5", "1.00000000000000000001"])
def test_a_fraction_is_never_rounded_into_an_integer(number):
    assert f"{number} is not a whole number" in reason({"cols": [col("n", type="int")]}, f'{{"n": {number}}}')


def test_a_failing_function_names_the_column():
    assert "column 'n'" in reason({"cols": [col("n", "length(n)")]}, {"n": 5})


def test_numbers_keep_their_digits():
    table = {"cols": [col("a", "n", "dec"), col("b", "n", "text"), col("c", "@", "jsonb")]}
    digits = "0.12345678901234567890"
    assert rows(table, f'{{"n": {digits}}}') == [{"a": Decimal(digits), "b": digits, "c": {"n": Decimal(digits)}}]


def test_inferred_columns_use_the_quick_decoder():
    assert build({"cols": [col("a"), col("b", "x", "text", "const")], "infer": True}).decode == "json"


def test_columns_read_params_the_envelope_constants_and_the_file():
    cols = [
        col("page", type="int", source="params"),
        col("site", source="params"),
        col("feed", "head.feed", source="envelope"),
        col("fixed", "page", "text", "const"),
        col("file", source="row"),
    ]
    processor = build({"cols": cols}, params={"site": "north", "page": 0})
    output = run(processor, {}, params={"page": "7"}, envelope={"head": {"feed": "f"}}, origin="a.json")
    assert output.rows["t"] == [{"page": 7, "site": "north", "feed": "f", "fixed": "page", "file": "a.json"}]


def test_a_time_with_no_offset_is_in_the_jobs_zone():
    processor = build({"cols": [col("at", type="timestamp")]}, timezone=ZoneInfo("Asia/Tokyo"))
    assert run(processor, {"at": "2030-01-01 09:00"}).rows["t"][0]["at"].isoformat() == "2030-01-01T00:00:00+00:00"


def test_infer_adds_what_cols_and_omit_leave():
    table = {"cols": [col("mail", "contact.mail")], "infer": True, "omit": "pets"}
    record = {"contact": {"mail": "m", "phone": "p"}, "pets": [1], "late": True}
    assert rows(table, record) == [{"mail": "m", "contact__phone": "p", "late": True}]


def test_keys_that_a_target_names_keep_their_spelling():
    processor = build({}, targets={"t": Target(mode="merge", key=["orderId", "shop__no"], order_by="seen-at")})
    (row,) = run(processor, {"orderId": 1, "orderid": 2, "shop": {"no": 3}, "seen-at": 4}).rows["t"]
    assert [row["orderId"], row["shop__no"], row["seen-at"]] == [1, 3, 4]
    assert len(row) == 4


def test_row_ids_tell_equal_messages_apart_and_survive_a_second_reading():
    processor = build(
        {"cols": [col("id", source="row")]},
        {
            "table": "sheds",
            "extract": "sheds",
            "cols": [col("id", source="row"), col("up", "id", source="row", level=0)],
        },
    )
    first, second, again = (
        run(processor, [FARM, FARM], stream="s", sequence=n, time=t).rows for n, t in [(0, 1), (1, 1), (0, 2)]
    )
    assert first == again
    assert len({row["id"] for each in (first, second) for table in each.values() for row in table}) == 16
    assert [row["up"] for row in first["sheds"]] == [row["id"] for row in first["t"] for _ in range(3)]


def test_exclude_keeps_a_file_out_of_one_table_and_says_so():
    output = run(build({"exclude": r"/drafts/"}, {"table": "all"}), {"a": 1}, origin="in/drafts/1.json")
    assert output.rows == {"all": [{"a": 1}]}
    assert output.skips == ["messages from files that the table 't' excludes"]


def test_sinks_learn_the_tables_and_their_declared_columns():
    cols = [col("a", type="INT[]"), col("b"), col("at", "now()", "raw", "const")]
    processor = build({"cols": cols}, {"table": "free"})
    assert processor.job.columns == {"t": [Column("a", "integer[]"), Column("at", "sql", "now()")], "free": []}
    assert run(processor, {}).rows["t"] == [{"a": None, "b": None}]


def test_tables_may_not_differ_only_in_case():
    with pytest.raises(JobError, match="differ only in case"):
        build({}, {"table": "T"})


def test_entries_that_share_a_table_must_agree():
    with pytest.raises(JobError, match="'a' of the table 't'"):
        build({"cols": [col("a", type="int")]}, {"cols": [col("a", type="text")]})


@pytest.mark.parametrize(
    ("table", "advice"),
    [
        *(
            ({"cols": [col("a", type=type, source=source)], "extract": "x"}, "need from: const")
            for type in ("sql", "raw")
            for source in ("data", "extract", "params", "envelope")
        ),
        ({"cols": [col("a", "", "sql", "const")]}, "need an SQL expression"),
        ({"cols": [col("a", "x", "int", "const")]}, "is not a number"),
        ({"cols": [col("a", type="intger")]}, "Did you mean 'integer'"),
        ({"cols": [col("a", 5)]}, "use from: const"),
        ({"cols": [col("a", "idx", source="row")]}, "offers id, index and file"),
        ({"cols": [col("a"), col("A")]}, "two columns"),
        ({"cols": [col("a", source="extract")]}, "has no `extract`"),
        ({"cols": [col("a", level=0)]}, "applies only to"),
        ({"cols": [col("a", source="extract", level=2)], "extract": "x"}, "the deepest is 1"),
        ({"cols": [col("a")], "omit": ["b"]}, "add infer: true"),
        ({"omit": ["b[]"]}, "plain path"),
        ({"infer": False}, "needs `cols`"),
        ({"extract": "a["}, "not valid JMESPath"),
        ({"exclude": "("}, "regular expression"),
    ],
)
def test_wrong_settings_are_refused_with_advice(table, advice):
    with pytest.raises(ValidationError, match=advice):
        build(table)


def test_a_table_that_only_flattens_gives_the_same_row_for_an_object_as_for_a_list_of_it():
    chance, processor = random.Random(1), build({"omit": ["a"]})
    for _ in range(100):
        record = {key: random_value(chance) for key in chance.sample(AWKWARD_KEYS, 3)}
        assert run(processor, record).rows == run(processor, [record]).rows
