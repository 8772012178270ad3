"""Numbers that do not come from the message: those of the job file, an index file and an envelope."""

import json
from decimal import Decimal

import pytest

from tests.support.targets import target  # noqa: F401

LONG = "1234567890.12345678901234567890"
SPELLINGS = ["007", "1.10", "2024_01", "12e34", "0x1F", "+5", ".5", LONG, "2030-01-31 10:00:00.123456789"]


def job(project, *cols, source="path: ../inbox", more=""):
    lines = "".join(f"        - {{name: c{number}, {col}}}\n" for number, col in enumerate(cols))
    process = f"process:\n  type: tables\n  tables:\n    - table: t\n      cols:\n{lines}"
    return project.write("job/job.yaml", f"{more}\nsamples: samples\nsource: {{type: file, {source}}}\n{process}")


def test_a_const_and_a_param_keep_every_digit_in_every_target(project, target):  # noqa: F811
    project.write("inbox/a.json", {})
    cols = [
        f"from: const, data: {LONG}, type: decimal",
        f"from: const, data: [{LONG}, 007], type: 'decimal[]'",
        "from: params, data: rates.eur, type: numeric",
        "from: params, data: 'max([rates.eur, rates.small])', type: numeric",
        f"from: const, data: {{a: {LONG}}}, type: json",
        "from: params, data: rates.eur, type: auto",
    ]
    more = f"params: {{rates: {{<<: {{eur: {LONG}}}, small: 0.5}}}}\nsinks: [{json.dumps(target.block)}]"
    project.cli("run", job(project, *cols, more=more))
    [row] = target.read()
    number = Decimal(LONG)
    assert [row[name] for name in ("c0", "c1", "c2", "c3", "c5")] == [number, [number, 7], number, number, LONG]
    assert json.loads(row["c4"], parse_float=Decimal) == {"a": number}


def test_a_text_column_gets_a_number_or_a_time_as_it_is_written(project):
    project.write("inbox/a.json", {})
    cols = [f"from: const, data: {each}" for each in SPELLINGS]
    cols += [f"from: params, data: p{number}" for number in range(len(SPELLINGS))]
    cols += ["from: params, data: '\"01\"'", "from: params, data: p0, type: int", "from: params, data: 'abs(p0)'"]
    params = ", ".join(f"p{number}: {each}" for number, each in enumerate(SPELLINGS))
    project.cli("run", job(project, *cols, more=f"params: {{{params}, 01: first}}"))
    assert project.query("FROM t") == [(*SPELLINGS, *SPELLINGS, "first", 7, "7")]


@pytest.mark.parametrize(("type", "said"), [("int", "not a whole number"), ("double", "a double holds exactly")])
def test_a_number_that_only_its_float_would_fit_is_refused(project, type, said):
    almost_one = "1.00000000000000000001"
    project.write("inbox/a.json", {})
    told = project.cli("check", job(project, f"from: const, data: {almost_one}, type: {type}"), status=2).stderr
    assert said in told and told.count("job.yaml:") == 1
    from_params = job(project, f"from: params, data: p, type: {type}", more=f"params: {{p: {almost_one}}}")
    told = project.cli("run", from_params, status=3).stderr
    assert said in told and "column 'c0'" in told


def test_job_params_add_up_exactly_and_keep_their_spelling_where_they_are_only_selected(project):
    project.write("inbox/a.json", '{"tiny": 0.0000001}')
    cols = (
        "from: params, data: 'sum(fees)', type: dec",
        "from: params, data: 'no || codes[0]'",
        "from: data, data: tiny",
    )
    project.cli("run", job(project, *cols, more="params: {fees: [0.1, 0.2], codes: [007]}"))
    assert project.query("FROM t") == [(Decimal("0.3"), "007", "0.0000001")]


def test_equal_numbers_are_one_key_in_a_text_column(project):
    ids = ["1", "1.0", '"1"', "1.10", "1.1", '"1.10"', "0.00001", '"0.00001"', "1e16", str(10**16)]
    project.write("inbox/a.jsonl", "".join(f'{{"id": {id}}}\n' for id in ids))
    project.cli("run", job(project, "from: data, data: id", more="targets: {t: {mode: merge, key: c0}}"))
    assert [id for (id,) in project.query("FROM t ORDER BY 1")] == ["0.00001", "1", "1.1", "1.10", str(10**16)]


def test_an_envelope_keeps_every_digit(project):
    project.write("inbox/a.json", f'{{"items": [{{}}, {{}}], "rate": {LONG}}}')
    project.write("inbox/b.json", '{"rate": 0.5, "items": [{}]}')
    source = "path: ../inbox, each: /items, keep: [/rate]"
    project.cli("run", job(project, "from: envelope, data: rate, type: decimal", source=source))
    assert project.query("FROM t") == [(Decimal(LONG),), (Decimal(LONG),), (Decimal("0.5"),)]


def test_an_index_keeps_every_digit_through_its_rewriting_a_replay_and_a_saved_sample(project):
    project.write("inbox/a.json", {"n": 1})
    entries = ", ".join(f'{{"file": "{name}.json", "params": {{"rate": {LONG}, "by": "é\\ud83d"}}}}' for name in "ab")
    index = project.write("inbox/todo.json", f"[{entries}]")
    source = "path: ../inbox/todo.json, file_is_index: true, delete: always"

    def reading(n):
        return job(project, "from: params, data: rate, type: dec", f"from: data, data: {n}, type: int", source=source)

    project.cli("run", reading("n"), status=1)  # b.json is not there yet.
    left = [{"file": "b.json", "params": {"rate": Decimal(LONG), "by": "é\ud83d"}}]
    assert json.loads(index.read_bytes(), parse_float=Decimal) == left

    project.write("inbox/b.json", {"n": 1.5})
    project.cli("run", reading("n"), status=3)
    assert LONG in project.cli("rejects", "show", reading("floor(n)"), "--format=jsonl", "--save-sample").stdout
    assert LONG in project.cli("try", "job", "--format=jsonl").stdout
    project.cli("rejects", "replay", "job")
    assert project.query("FROM t") == [(Decimal(LONG), 1)] * 2


def test_a_script_gets_floats_from_an_index(project):
    project.write("inbox/a.json", {})
    index = project.write("inbox/todo.json", '[{"file": "a.json", "params": {"rates": [1.50]}}]')
    source = {"type": "file", "path": str(index), "file_is_index": True}
    project.cli("run", project.job("app.WritePoint('v', 0.5 * input.Params['rates'][0])", source=source))
    assert project.query("SELECT value FROM points") == [(0.75,)]


def test_an_imported_const_keeps_its_digits_and_spelling(project):
    project.write("in.json", {})
    cols = f"[{{name: a, from: const, data: &n {LONG}, type: dec}}, {{name: 007, from: const, data: 007}}]"
    actions = project.write("actions.yaml", f"- {{do: json, origin: {{type: task, file: in.json}}, cols: {cols}}}")
    project.cli("import", actions, "--table", "t", "--out", "jobs")
    project.cli("run", "jobs/t")
    assert project.query('SELECT a, "007" FROM t') == [(Decimal(LONG), "007")]
