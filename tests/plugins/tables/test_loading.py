"""Jobs from start to end, into the store and a real PostgreSQL."""

import json
from datetime import datetime
from decimal import Decimal

import pytest
from ruamel.yaml import YAML

DEPOTS = [
    {
        "depot_id": 4,
        "name": "Väike-Õismäe",
        "contact": {"email": "gate@example.org"},
        "open": True,
        "tags": ["cold", 'a,"b"\\'],
        "routes": [
            {"route_id": 41, "name": "Põhi", "stops": [1, 2, 3]},
            {"route_id": 42, "name": "Lõuna", "stops": []},
        ],
    },
    {"depot_id": 5, "name": "St John's'); --", "contact": {}, "open": False, "routes": []},
]


def cols(*columns):
    return [dict(zip(("name", "from", "data", "type"), column.split(), strict=False)) for column in columns]


# Each: the action, the existing table's columns, and its rows.
EXAMPLES = {
    "a plain file": (
        {
            "cols": cols(
                "id data depot_id int",
                "title data name",
                "email data contact.email text",
                "active data open bool",
                "tags data tags text[]",
                "via const by_hand text",
            )
        },
        "id int, title text, email varchar(40), active boolean, tags text[], via text",
        [
            (4, "Väike-Õismäe", "gate@example.org", True, ["cold", 'a,"b"\\'], "by_hand"),
            (5, "St John's'); --", None, False, None, "by_hand"),
        ],
    ),
    "an index file": (
        {"index": True, "cols": cols("id data depot_id int", "page params page int")},
        "id int, page smallint",
        [(4, 1), (5, 2)],
    ),
    "child rows": (
        {
            "extract": "routes[]",
            "cols": cols(
                "id extract route_id int",
                "depot data name text",
                "route extract name text",
                "stops extract stops integer[]",
            ),
        },
        "id int, depot text, route text, stops integer[]",
        [(41, "Väike-Õismäe", "Põhi", [1, 2, 3]), (42, "Väike-Õismäe", "Lõuna", [])],
    ),
    "child rows from an index file": (
        {"index": True, "extract": "routes[]", "cols": cols("id extract route_id int", "depot data depot_id int")},
        "id int, depot int",
        [(41, 4), (42, 4)],
    ),
}


@pytest.fixture
def load(project, postgres):
    """Imports an action and runs it into both sinks. Returns the function that asks each the same question."""

    def load(action, definition, content=DEPOTS):
        action, origin = dict(action), {"type": "task", "file": "in.json"}
        if action.pop("index", False):
            origin["file_is_index"] = True
            files = [project.write(f"task/page{index}.json", depot) for index, depot in enumerate(content)]
            content = [{"file": str(file), "params": {"page": page}} for page, file in enumerate(files, 1)]
        project.write("task/in.json", content)
        project.write("task/actions.yaml", [{"do": "json", "origin": origin, **action}])
        project.cli("import", "task/actions.yaml", "--table", "loaded", "--out", "jobs")

        (file,) = project.folder.glob("jobs/**/job.yaml")
        sinks = [{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn, "create": False}]
        project.write(file, YAML(typ="safe").load(file) | {"sinks": sinks})
        postgres.query(f"CREATE TABLE loaded ({definition})")
        project.cli("run", file)
        assert [left.name for left in (project.folder / "task").iterdir()] == ["actions.yaml"]
        return lambda sql: (project.query(sql), postgres.query(sql))

    return load


@pytest.mark.parametrize("example", EXAMPLES)
def test_an_imported_action_gives_its_rows_in_both_sinks(load, example):
    action, definition, rows = EXAMPLES[example]
    names = ", ".join(column["name"] for column in action["cols"])
    assert load(action, definition)(f"SELECT {names} FROM loaded ORDER BY id") == (rows, rows)


def test_json_and_sql_columns_arrive_in_both_sinks(load):
    action = {"cols": cols("id data depot_id int", "routes data routes jsonb", "loaded_at const current_timestamp sql")}
    ask = load(action, "id int, routes jsonb, loaded_at timestamptz")
    for rows in ask("SELECT CAST(routes AS text), CAST(CAST(loaded_at AS timestamp) AS text) FROM loaded ORDER BY id"):
        assert [json.loads(routes) for routes, _ in rows] == [depot["routes"] for depot in DEPOTS]
        assert all(abs(datetime.fromisoformat(time) - datetime.now()).days <= 1 for _, time in rows)


def test_every_type_and_alias_arrives_in_both_sinks(load):
    digits = "12345678901234567.891"
    groups = [
        ("text", "text", '"é"', "é"),
        ("int integer", "bigint", "9007199254740993", 9007199254740993),
        ("dec decimal numeric float", "numeric", digits, Decimal(digits)),
        ("bool boolean", "boolean", "false", False),
        ("text[] varchar[]", "text[]", '["NULL", null]', ["NULL", None]),
        ("int[] integer[]", "int[]", "[1, -2]", [1, -2]),
        ("dec[] decimal[] numeric[] float[]", "numeric[]", f"[{digits}]", [Decimal(digits)]),
        ("bool[] boolean[]", "boolean[]", "[true]", [True]),
        ("json jsonb", "jsonb", f"[{digits}]", f"[{digits}]"),
    ]
    columns = {
        f"c{n}_{m}": (type, *rest) for n, (types, *rest) in enumerate(groups) for m, type in enumerate(types.split())
    }
    ask = load(
        {"cols": cols(*(f"{name} data {name} {column[0]}" for name, column in columns.items()))},
        ", ".join(f"{name} {column[1]}" for name, column in columns.items()),
        "{" + ", ".join(f'"{name}": {column[2]}' for name, column in columns.items()) + "}",
    )
    names = (f"CAST({name} AS text)" if column[1] == "jsonb" else name for name, column in columns.items())
    row = tuple(column[3] for column in columns.values())
    assert ask(f"SELECT {', '.join(names)} FROM loaded") == ([row], [row])


def test_a_schema_still_judges_decimals_and_a_misfit_costs_one_message(project):
    project.write("job/schema.json", {"properties": {"price": {"type": "number", "maximum": 10}}})
    table = {"table": "prices", "cols": cols("price data price dec", "count data count int")}
    job = project.job(process={"type": "tables", "schema": "schema.json", "tables": [table]})
    project.write("inbox/a.jsonl", '{"price": 1.10}\n{"price": 10.5}\n{"price": 2, "count": 1.5}\n{"price": 3.25}\n')
    project.cli("run", job, status=3)
    assert project.query("SELECT price FROM prices ORDER BY 1") == [(Decimal("1.10"),), (Decimal("3.25"),)]
    too_dear, misfit = (reason for (reason,) in project.query("SELECT reason FROM rejects ORDER BY sequence"))
    assert "maximum" in too_dear
    assert "column 'count': 1.5 is not a whole number" in misfit


def test_inferred_tables_take_empty_rows_odd_keys_and_late_changes(project):
    tables = [
        {"table": "sparse", "exclude": "odd|late"},
        {"table": "kids", "exclude": "odd|late", "extract": "kids[]"},
        {"table": "odd", "exclude": "sparse|late"},
        {"table": "late", "exclude": "sparse|odd"},
    ]
    tables = [table | {"exclude": rf"({table['exclude']})\.json"} for table in tables]
    project.write("inbox/sparse.json", [{}, {"v": None}, {"v": 1, "kids": []}])
    project.write("inbox/odd.json", {"load%": 1, "load#": 2, "a": {"b": 3}, "a_b": 4})
    project.write_lines("inbox/late.jsonl", [{"a": 1}] * 30_000 + [{"a": 1.5, "z": 9}])
    project.cli("run", project.job(process={"type": "tables", "tables": tables}))
    assert project.query("SELECT count(*), sum(v) FROM sparse") == [(3, 1)]
    assert project.query("FROM information_schema.tables WHERE table_name = 'kids'") == []
    assert project.query("SELECT COLUMNS('^load'), a__b, a_b FROM odd") == [(1, 2, 3, 4)]
    assert project.query("SELECT count(*), sum(a), sum(z) FROM late") == [(30_001, 30_001.5, 9)]


CHANGES = [
    {"id": 1, "gone": False, "meta": {"op": "I"}},
    {"id": 2, "gone": False, "meta": {"op": "I"}},
    {"id": 2, "gone": True, "meta": {"op": "D"}},
]
UNTYPED = {"cols": cols("id data id int", "gone data gone")}


def merging(project, *entries, **target):
    project.write_lines("inbox/a.jsonl", CHANGES)
    process = {"type": "tables", "tables": [{"table": "t", **entry} for entry in entries]}
    return project.job(process=process, targets={"t": {"mode": "merge", "key": "id", **target}})


@pytest.mark.parametrize(
    ("entries", "condition"),
    [
        ([UNTYPED], "gone"),
        ([{}], {"meta__op": "D"}),
        ([{"cols": cols("meta data meta json"), "infer": True}], "meta.op == 'D'"),
        ([{"cols": cols("id data id int")}, UNTYPED], {"gone": True}),
    ],
)
def test_a_deletion_removes_its_key_and_no_other(project, entries, condition):
    project.cli("run", merging(project, *entries, delete_when=condition))
    assert project.query("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("entry", "target", "status", "said"),
    [
        (UNTYPED, {"delete_when": {"gome": True}}, 2, "Did you mean 'gone'"),
        (UNTYPED, {"order_by": "updated"}, 2, "`order_by` reads the column 'updated'"),
        ({}, {"delete_when": "meta.op == 'D'"}, 3, "as in meta__KEY"),
        ({}, {"delete_when": {"meta.op": "D"}}, 3, "as in meta__op"),
    ],
)
def test_a_target_that_names_no_column_is_never_ignored(project, entry, target, status, said):
    assert said in project.cli("run", merging(project, entry, **target), status=status).stderr


def test_an_index_may_name_its_files_from_a_folder_above_it(project):
    project.write("work/routes/depots/page.json", DEPOTS)
    project.write("work/routes/depots/todo.json", [{"file": "work/routes/depots/page.json", "params": {"page": 17}}])
    origin = {"type": "task", "file": "todo.json", "file_is_index": True}
    action = {"do": "json", "origin": origin, "cols": cols("id data depot_id int", "page params page int")}
    project.cli("import", project.write("work/routes/depots/task.yaml", [action]), "--table", "t", "--out", "jobs")
    project.cli("run", "jobs/t")
    assert project.query("FROM t") == [(4, 17), (5, 17)]
    assert [left.name for left in project.folder.glob("work/routes/depots/*")] == ["task.yaml"]
