"""A child table follows its merged parent, in every target."""

import random

import pytest

from pointsmith import JobContext, JobError, Unavailable
from pointsmith.tables import Target
from pointsmith.tables.children import JobTables
from pointsmith_plugins.tables.processor import TablesProcessor
from pointsmith_plugins.tables.settings import TablesSettings
from tests.support.targets import everywhere as everywhere


def column(name, source, data, **more):
    return {"name": name, "from": source, "data": data, **more}


ORDER_ID = column("order_id", "data", "id", type="int")
ORDERS = {"table": "orders", "omit": ["parts"]}
PARTS = {"table": "parts", "extract": "parts[]", "cols": [ORDER_ID, column("sku", "extract", "sku")]}
BY_ID = {"mode": "merge", "key": "id", "order_by": "at", "delete_when": {"op": "D"}}
TARGETS = {"orders": BY_ID, "parts": {"mode": "merge", "key": ["order_id", "sku"]}}
BY_ROW_ID = [
    ORDERS | {"infer": True, "cols": [column("row", "row", "id")]},
    {
        "table": "parts",
        "extract": "parts[]",
        "cols": [column("row", "row", "id"), column("up", "row", "id", level=0), column("sku", "extract", "sku")],
    },
    {
        "table": "lots",
        "extract": ["parts[]", "lots[]"],
        "cols": [column("up", "row", "id", level=1), column("lot", "extract", "@")],
    },
]


def order(id, at, *skus, **more):
    return {"id": id, "at": at, "parts": [{"sku": sku, "lots": [f"{id}{sku}{at}"]} for sku in skus], **more}


def job(project, sinks, tables=(ORDERS, PARTS), targets=TARGETS, **settings):
    return project.job(process={"type": "tables", "tables": list(tables)}, targets=targets, sinks=sinks, **settings)


def test_children_shrink_and_go_with_their_parent_and_a_late_version_changes_nothing(project, everywhere):
    folder = job(project, everywhere.blocks)
    project.write_lines("inbox/1.jsonl", [order(id, 5, "a", "b") for id in range(5)])
    project.cli("run", folder)
    changes = [order(0, 6, "a"), order(1, 6, "a", op="D"), order(2, 4, "c"), {"id": 3, "at": 6}, order(1, 5, "z")]
    project.write_lines("inbox/2.jsonl", [*changes, [order(4, 8, "y"), order(4, 7, "x")]])
    expected = [(0, "a"), (2, "a"), (2, "b"), (4, "y")]
    for options in (), ("--full-refresh",):
        project.cli("run", folder, *options)
        assert everywhere.read("parts", "order_id", "sku") == expected


def test_rows_that_are_linked_by_row_id_follow_through_two_levels(project, everywhere):
    folder, chance, latest = (
        job(project, everywhere.blocks, BY_ROW_ID, {"orders": BY_ID}, batch_size=15),
        random.Random(3),
        {},
    )
    for round in range(2):
        changes = [
            order(
                chance.randrange(6),
                chance.randrange(9),
                *chance.sample("abc", chance.randrange(3)),
                op=chance.choice("UUD"),
            )
            for _ in range(25)
        ]
        for change in changes:
            latest[change["id"]] = max(change, latest.get(change["id"], change), key=lambda each: each["at"])
        project.write_lines(f"inbox/{round}.jsonl", changes)
        project.cli("run", folder)
        parts = [part for each in latest.values() if each["op"] != "D" for part in each["parts"]]
        assert everywhere.read("parts", "sku") == sorted(part["sku"] for part in parts)
        assert everywhere.read("lots", "lot") == sorted(part["lots"][0] for part in parts)


def test_a_parent_that_is_refused_keeps_its_old_children_under_a_foreign_key(project, everywhere):
    postgres = everywhere.postgres
    postgres.query(
        "CREATE TABLE orders (id int PRIMARY KEY, at int CHECK (at < 9), op text);"
        "CREATE TABLE parts (order_id int REFERENCES orders, sku text)"
    )
    folder = job(project, [postgres.block])
    project.write_lines("inbox/1.jsonl", [order(1, 1, "a"), order(2, 1, "b")])
    project.cli("run", folder)
    project.write_lines("inbox/2.jsonl", [order(1, 9, "c"), order(2, 2, op="D")])
    project.cli("run", folder, status=3)
    assert postgres.read("parts") == [{"order_id": 1, "sku": "a"}]
    postgres.query("ALTER TABLE orders DROP CONSTRAINT orders_at_check")
    project.cli("rejects", "replay", folder)
    assert postgres.read("parts") == [{"order_id": 1, "sku": "c"}]


@pytest.mark.parametrize("table", ["parts", "orders"])
def test_a_failure_between_deltas_commits_is_made_good(project, everywhere, monkeypatch, table):
    from pointsmith_plugins.delta.log import Log

    delta, commit = everywhere.delta, Log.commit
    folder = job(project, [delta.block], BY_ROW_ID, {"orders": BY_ID}, retry_for=0)
    project.write_lines("inbox/1.jsonl", [order(1, 1, "a", "b")])
    project.cli("run", folder)

    def failing(log, *arguments, **options):
        if log.folder.uri.endswith(table):
            raise Unavailable("cut off")
        commit(log, *arguments, **options)

    project.write_lines("inbox/2.jsonl", [order(1, 2, "c")])
    with monkeypatch.context() as patch:
        patch.setattr(Log, "commit", failing)
        project.cli("run", folder, status=1)
    project.cli("run", folder)
    assert (delta.values("sku", "parts"), delta.values("lot", "lots")) == (["c"], ["1c2"])


def parents(tmp_path, tables, **targets):
    context = JobContext(name="j", folder=tmp_path, targets={name: Target(**one) for name, one in targets.items()})
    TablesProcessor(TablesSettings(tables=tables), context)
    return {child: link.parent for child, link in JobTables(context).links.items()}


def test_rows_that_may_be_a_history_follow_only_when_told_to(tmp_path):
    assert parents(tmp_path, [ORDERS, PARTS], orders=BY_ID) == {}
    assert parents(tmp_path, [ORDERS, PARTS | {"parent": "orders"}], orders=BY_ID) == {"parts": "orders"}
    assert parents(tmp_path, [ORDERS, PARTS | {"parent": False}], **TARGETS) == {}
    assert parents(tmp_path, BY_ROW_ID, orders=BY_ID, parts={"mode": "append"}) == {}
    with pytest.raises(JobError, match="cannot follow 'orders'"):
        parents(tmp_path, [ORDERS, PARTS | {"parent": "orders"}])


def test_a_second_table_of_the_record_is_not_taken_for_the_parent(tmp_path):
    buyer = column("buyer", "data", "buyer")
    tables = [ORDERS, {"table": "buyers", "cols": [buyer]}, PARTS | {"cols": [*PARTS["cols"], buyer]}]
    buyers = {"mode": "merge", "key": "buyer"}
    assert parents(tmp_path, tables, **TARGETS, buyers=buyers) == {"parts": "orders"}
    assert parents(tmp_path, tables, parts=TARGETS["parts"], buyers=buyers) == {}


def test_the_tables_that_crawl_writes_follow_once_the_first_is_merged(project):
    project.write_lines("orders/1.jsonl", [order(1, 1, "a", "b"), order(1, 2, "c")])
    project.cli("crawl", "orders", "--out", "job")
    with open(project.folder / "job/job.yaml", "a") as file:
        file.write("\ntargets: {orders: {mode: merge, key: id}}\n")
    project.cli("run", "job")
    [(child,)] = project.query("SELECT name FROM _pointsmith.row_writers WHERE name LIKE '%parts'")
    assert project.query(f'SELECT sku FROM "{child}"') == [("c",)]
