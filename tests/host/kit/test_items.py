import json
import sys
from unittest.mock import Mock

import pytest
from pydantic import ValidationError

from pointsmith import JobContext, PointsmithError
from pointsmith.kit.items import ItemList, load_items
from tests.support.http import web_server


@pytest.fixture
def load(tmp_path):
    def load(settings, run=None):
        settings = ItemList.model_validate(settings, context={"folder": tmp_path})
        return load_items(settings, JobContext(name="job", folder=tmp_path), run)

    return load


def test_a_plain_list_keeps_its_order_and_names_its_columns(load):
    items = load(["#site, code", "b,2", "# not this", "a,1", 7, "b,2"])
    assert items.values == ["b,2", "a,1", "7", "b,2"]
    assert items.params("a,1") == {"item": "a,1", "item_columns": ["site", "code"]}


def test_a_file_saved_on_windows_is_filtered_and_loses_its_duplicates(load, tmp_path):
    (tmp_path / "hosts.txt").write_bytes("\ufeffpump-ä\r\n\r\nfan-1 \r\npump-B\r\npump-b\r\npump-ä".encode())
    items = load({"file": "hosts.txt", "filter": "^pump", "discard_duplicates": True})
    assert items.values == ["pump-ä", "pump-B", "pump-b"]


def test_a_missing_file_is_an_empty_list_for_a_source_and_an_error_for_a_lookup(load):
    run = Mock(from_start=False)
    assert load({"file": "gone.txt"}, run).values == []
    assert "gone.txt" in run.notice.call_args.args[0]
    with pytest.raises(PointsmithError, match=r"gone\.txt: No such file"):
        load({"file": "gone.txt"})


def test_a_search_at_any_depth_gives_each_item_once(load, tmp_path):
    (tmp_path / "sites.json").write_text(json.dumps({"sites": [{"id": "a"}, {"id": "b"}, {"id": "c", "off": 1}]}))
    assert load({"file": "sites.json", "json_path": "$..[?(@[0] || @.id)]"}).values.count("a,") == 1


def test_a_url_gives_lines_or_the_matches_of_a_path(load):
    document = {"sites": [{"id": 1, "name": "Ash, North", "on": True}, {"id": 2, "name": "#2", "on": None}]}
    with web_server({"/text": "a\nb\n", "/json": document, "/page": "<html><title>Sign in</title>"}) as web:
        assert load({"url": f"{web.url}/text"}).values == ["a", "b"]
        assert load({"url": f"{web.url}/json", "json_path": "$.sites[*].name"}).values == ["Ash, North", "#2"]
        assert load({"url": f"{web.url}/json", "json_path": "$.sites"}).values == ['1,"Ash, North",true', "2,#2,"]
        with pytest.raises(PointsmithError, match=r"/page: the answer is an HTML page \(Sign in\)"):
            load({"url": f"{web.url}/page"})
        with pytest.raises(PointsmithError, match="/text is not JSON"):
            load({"url": f"{web.url}/text", "json_path": "$.a"})


def test_a_command_runs_in_the_jobs_folder_with_no_shell(load, tmp_path):
    (tmp_path / "list.py").write_text("import sys; print(*sys.argv[1:], sep='\\n')")
    assert load({"command": f"{sys.executable} list.py 'a b' $HOME"}).values == ["a b", "$HOME"]


def test_a_command_that_fails_gives_no_items(load):
    with pytest.raises(PointsmithError, match=r"ended with status 1\. no database"):
        load({"command": [sys.executable, "-c", "print('a'); exit('no database')"]})


def test_a_querys_columns_are_joined(load):
    run = Mock(**{"query.return_value": [("a", 1), ("b;c", None)]})
    assert load({"query": "SELECT 1", "separator": ";"}, run).values == ["a;1", '"b;c";']


def test_atsd_properties_give_their_keys_and_tags(load):
    records = [{"type": "disk", "entity": "nas", "key": {"mount": "/srv"}, "tags": {"fs": "xfs"}}]
    with web_server({"/api/v1/properties/query": records}) as atsd:
        wanted = {"url": atsd.url, "type": "disk"}
        assert load({"atsd_property": wanted}).values == ["/srv,xfs"]
        assert load({"atsd_property": wanted | {"fields": ["entity", "fs"]}}).values == ["nas,xfs"]
    assert json.loads(atsd.asked[0].body)[0].items() >= {"type": "disk", "entity": "*"}.items()


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "exactly one of"),
        ({"items": ["a"], "query": "SELECT 1"}, "exactly one of"),
        ({"url": "hosts.txt"}, "not a full address"),
        ({"file": "a", "json_path": "$.a["}, "in the JSON Path .*, at character 4"),
    ],
)
def test_wrong_settings_say_why(settings, said):
    with pytest.raises(ValidationError, match=said):
        ItemList.model_validate(settings)


def test_objects_are_lined_up_by_key(load, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([{"a": 1, "b": 2}, {"b": 4, "a": 3}, {"b": [None]}]))
    items = load({"file": "a.json", "json_path": "$"})
    assert (items.values, items.columns) == (["1,2", "3,4", ",[null]"], ["a", "b"])


def test_an_empty_list_says_why(load, tmp_path):
    (tmp_path / "a.json").write_text('{"sites": ["a"]}')
    run = Mock()
    load({"file": "a.json", "json_path": "$.stes"}, run)
    load({"file": "a.json", "json_path": "$.sites", "filter": "b"}, run)
    by_path, by_filter = (call.args[0] for call in run.notice.call_args_list)
    assert f"$.stes finds nothing in {tmp_path / 'a.json'}" in by_path and "`filter`" in by_filter


def test_a_spreadsheets_quoted_header_and_empty_rows_are_no_items(load):
    items = load(['"#site","code"', '"a","1"', ",", " , "])
    assert (items.values, items.columns) == (['"a","1"'], ["site", "code"])
