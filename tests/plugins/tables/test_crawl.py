import gzip
import itertools
import json
import os
import random
import re

import pytest
from ruamel.yaml import YAML

from tests.support.filesystems import sftp, sshd  # noqa: F401


def order(number, **more):
    lines = [{"sku": f"s{line}", "lots": [{"lot": number}]} for line in range(2)]
    return {"orderNo": number, "ship": {"city": "Umeå"}, "lines": lines, "notes": [{"text": "n"}], **more}


def tree(result):
    """Each line's type and null rate, by its key."""
    lines = (re.split(r"\s{2,}", line.lstrip("│├└─ ")) for line in result.stdout.splitlines())
    return {key: (type, rate) for key, type, rate, *_ in lines}


def written(project, folder="job"):
    return YAML(typ="safe").load(project.folder / folder / "job.yaml")


def crawl_and_run(project, *arguments):
    project.cli("crawl", *arguments, "--out", "job")
    project.cli("run", "job")


def test_the_tree_shows_types_null_rates_and_tables(project):
    project.write_lines("t.jsonl", [{"a": 1, "b": [{"c": "x"}], "d": None}, {"a": 1.5, "d": True}])
    assert project.cli("crawl", "t.jsonl").stdout.splitlines() == [
        "@           object     0% null  table t, from @",
        "├─ a        number     0% null",
        "├─ b        array     50% null",
        "│  └─ []    object     0% null  table t_b, from b[]",
        "│     └─ c  text       0% null",
        "└─ d        boolean   50% null",
    ]


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ([], {"early"}),
        (["--records", "101"], {"early", "late"}),
        (["--all"], {"early", "late", "other"}),
        (["--file", "b.json"], {"other"}),
        (["--file", "b.json", "--file", "in/a.jsonl"], {"early", "other"}),
        (["--all", "--recursive", "--exclude", r"\.jsonl$"], {"other", "deep"}),
    ],
)
def test_the_options_choose_the_sample(project, options, keys):
    project.write_lines("in/a.jsonl", [{"early": 1}] * 100 + [{"late": 1}])
    project.write("in/b.json", {"other": 1})
    project.write("in/sub/c.json", {"deep": 1})
    assert tree(project.cli("crawl", "in", *options)).keys() == {"@", *keys}


def test_branches_join_and_what_the_sample_missed_is_loaded(project):
    late = order(1.5, coupon={"code": "X"}, gifts=[{"to": "B"}], notes={"text": "lone", "urgent": True})
    project.write_lines("orders.jsonl", [order(1)] * 100 + [late])
    crawl_and_run(project, "orders.jsonl")
    assert project.query(
        """SELECT count(*), count(DISTINCT lot._row_id), sum(lot.lot),
            bool_and(lot.orderNo = o.orderNo AND lot.sku = line.sku)
        FROM orders o JOIN orders_lines line ON line._parent_id = o._row_id
        JOIN orders_lines_lots lot ON lot._parent_id = line._row_id"""
    ) == [(202, 202, 203, True)]
    assert project.query("SELECT text, ship__city FROM orders_notes WHERE urgent") == [("lone", "Umeå")]
    assert project.query("SELECT coupon__code, gifts->>'$[0].to' FROM orders WHERE orderNo = 1.5") == [("X", "B")]


def test_any_keys_survive_the_job_file_and_the_last_of_a_repeated_key_wins(project):
    keys = [
        "",
        "a.b",
        "it's",
        'q"',
        "null",
        "1e3",
        "#",
        "a: b",
        "${ENV.HOME}",
        "\n",
        "\u2028",
        "温度",
        "V",
        "v",
        "_row_id",
        "_",
    ]
    project.write("odd.json", '{"v": -1, ' + json.dumps({key: 1000 + n for n, key in enumerate(keys)})[1:])
    project.cli("crawl", "odd.json", "--out", "job")
    (record,) = project.cli("try", "job", "odd.json", "--format", "jsonl").records
    assert list(record["values"]) == [column["name"] for column in written(project)["process"]["tables"][0]["cols"]]
    assert sorted(list(record["values"].values())[1:]) == list(range(1000, 1000 + len(keys)))


def test_chosen_paths_become_the_tables(project):
    project.write("orders.json", order(7, tags=["a", "b"]))
    crawl_and_run(project, "orders.json", "--table", "lots=lines[].lots[]", "--table", "tags")
    assert [table["table"] for table in written(project)["process"]["tables"]] == ["lots", "orders_tags"]
    assert project.query("SELECT orderNo, sku, lot FROM lots ORDER BY sku") == [(7, "s0", 7), (7, "s1", 7)]
    assert project.query("SELECT _index, value FROM orders_tags ORDER BY 1") == [(0, "a"), (1, "b")]


@pytest.mark.parametrize(
    ("encoding", "options"), [("utf-16", []), ("utf-8-sig", []), ("cp1252", ["--encoding", "cp1252"])]
)
def test_any_encoding_reaches_the_job(project, encoding, options):
    project.write("in/t.json.gz", gzip.compress('[{"väg": "Åre €"}]'.encode(encoding)))
    project.cli("crawl", "in/*.gz", *options, "--out", "job")
    (record,) = project.cli("run", "job", "--dry-run", "--format", "jsonl").records
    assert record["values"]["väg"] == "Åre €"


def test_a_root_array_is_streamed_and_only_its_start_is_read(project):
    project.write("big.json", "[" + '{"a": 1},' * 500_000 + "this is never reached")
    assert "reject" not in project.cli("crawl", "big.json", "--out", "job").stderr
    assert written(project)["source"] == {"type": "file", "path": "../big.json", "each": ""}


def test_a_folder_of_arrays_and_objects_loads_with_the_job_inside_it(project):
    project.write("mixed/a.json", [{"n": 1}] * 150)
    project.write("mixed/b.json", {"n": 2})
    project.cli("crawl", "mixed", "--out", "mixed")
    project.cli("run", "mixed")
    assert project.query("SELECT count(*), sum(n) FROM mixed") == [(151, 152)]


def test_a_server_is_crawled_and_the_job_signs_in_as_crawl_did(project, sftp):  # noqa: F811
    sftp.write("a.jsonl", b'{"n": 7}\n')
    settings = [f"--set=sftp.{name}={os.path.relpath(file)}" for name, file in sftp.settings["sftp"].items()]
    crawl_and_run(project, sftp.url, "--table", "t=@", *settings)
    assert project.query("SELECT n FROM t") == [(7,)]


def test_a_secret_stays_out_of_the_job(project, monkeypatch):
    monkeypatch.setenv("CRAWL_PASSWORD", "from-the-environment")
    project.write("t.json", {"a": 1})
    refused = project.cli("crawl", "t.json", "--set", "sftp.password=typed-out", "--out", "job", status=2)
    assert "typed-out" not in refused.stderr
    project.cli("crawl", "t.json", "--set", "sftp.password=${ENV.CRAWL_PASSWORD}", "--out", "job")
    assert written(project)["source"]["sftp"] == {"password": "${ENV.CRAWL_PASSWORD}"}


@pytest.mark.parametrize("seed", range(3))
def test_no_value_is_dropped_however_little_the_sample_showed(project, seed):
    rng, numbers = random.Random(seed), itertools.count()

    def record(depth=0):
        def value(key):
            if key in ("kids", "Kids"):
                return rng.choice([lambda: record(depth + 1), lambda: [record(depth + 1), None, record(depth + 1)]])()
            return rng.choice(
                [lambda: record(depth + 1), lambda: [f"<{next(numbers)}>"], lambda: f"<{next(numbers)}>"]
            )()

        keys = rng.sample(["a", "A", "a__a", "value", "kids", "Kids"], 3) if depth < 3 else []
        return {"n": f"<{next(numbers)}>"} | {key: value(key) for key in keys}

    project.write_lines("t.jsonl", [record() for _ in range(20)])
    project.cli("crawl", "t.jsonl", "--records", "2", "--out", "job")
    loaded = project.cli("try", "job", "t.jsonl", "--format", "jsonl").stdout
    assert set(map(int, re.findall(r"<(\d+)>", loaded))) == set(range(next(numbers)))


def test_bad_messages_are_named_and_left_out(project):
    project.write("t.jsonl", '{"a": 1}\n{oops\n7\n' + '{"d":' * 300 + "1" + "}" * 300 + "\n")
    result = project.cli("crawl", "t.jsonl")
    assert tree(result).keys() == {"@", "a"}
    for problem in "line 2: not JSON", "line 3: rows need an object", "200 levels":
        assert problem in result.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        (["nowhere"], 1, "no file to read at nowhere"),
        (["empty.json"], 1, "no records"),
        (["latin.json"], 1, "--encoding"),
        (["pretty.jsonl"], 1, "--format document"),
        (["-"], 2, "standard input"),
        (["t.json", "--file", "t.jsn"], 2, "Did you mean 't.json'"),
        (["t.json", "--table", "line[]"], 2, "Did you mean 'lines[]'"),
        (["t.json", "--table", "x=@", "--table", "X=lines"], 2, "a name of its own"),
        (["t.json", "--encoding", "klingon"], 2, "no text encoding"),
        (["t.json", "--set", "s3.regoin=x"], 2, "Did you mean 'region'"),
        (["t.json", "--set", "region"], 2, "BLOCK.NAME=VALUE"),
        (["t.json", "--out", "mine"], 2, "never overwrites"),
        (["t.json", "--out", "t.json"], 1, "Cannot write"),
    ],
)
def test_what_cannot_be_crawled_is_explained(project, arguments, status, advice):
    project.write("t.json", order(1))
    project.write("empty.json", "")
    project.write("pretty.jsonl", {"a": 1})
    project.write("latin.json", b'{"a": "\xe9"}')
    mine = project.write("mine/job.yaml", "edited")
    assert advice in project.cli("crawl", *arguments, status=status).stderr
    assert mine.read_text() == "edited"


@pytest.mark.parametrize(
    ("file", "child", "column", "counts"),
    [
        ("usgs_earthquakes.geojson", "features", "properties__mag", (1, 250)),
        ("lorawan_chirpstack_uplinks.jsonl", "rxinfo", "gatewayID", (2400, 2407)),
    ],
)
def test_real_files_go_to_parent_and_child_tables_unedited(project, shared, file, child, column, counts):
    crawl_and_run(project, shared / "data" / file)
    parent = file.partition(".")[0]
    assert project.query(
        f"""SELECT count(DISTINCT parent._row_id), count(child.{column})
        FROM {parent} parent LEFT JOIN {parent}_{child} child ON child._parent_id = parent._row_id"""
    ) == [counts]
