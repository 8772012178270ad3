import pytest

from pointsmith import JobError
from pointsmith.scripting.lookups import Lookup, read_lookup

SITES = {"7": {"id": "7", "site": "Köln, Süd"}, "007": {"id": "007", "site": ""}}


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_lookup("t", Lookup.model_validate({"path": name, **options}, context={"folder": tmp_path}))

    return read


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('id,site\n7,"Köln, Süd"\n007,\n', {}),
        ('\ufeffid,site\r\n7,"Köln, Süd"\r\n007\r\n', {}),
        ("\n;;\nid;site;\n7;Köln, Süd;\n;;\n\n007;;", {}),
        ("sep=|\nid|site\n7|Köln, Süd\n007|\n", {}),
        ("id \t site\r 7\tKöln, Süd \r007\t\r", {}),
        ("Sites, 2025\nid;site\n7;Köln, Süd\n007;\n", {"skip_lines": 1}),
        ("id\tsite\r\n7\tKöln, Süd\r\n007\t\r\n".encode("utf-16"), {"encoding": "utf-16"}),
        ('[{"id": "7", "site": "Köln, Süd"}, {"id": "007", "site": ""}]', {"name": "t.json"}),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content, options):
    assert read(content, **options) == SITES


def test_key_value_and_number_columns(read):
    options = {"key": "id", "value": "gain", "numbers": ["gain"], "decimal": ","}
    assert read("gain;id\n1,5;a\n2;b\n;c\n", **options) == {"a": 1.5, "b": 2, "c": None}


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        ("id,site\n7,Köln".encode("cp1252"), {}, "`encoding`"),
        ("id,site\n7,x".encode("utf-16-le"), {}, "`encoding`"),
        ("Sites,\nid,site\n7,x\n", {}, "`skip_lines`"),
        ("Sites, 2025\nid;site\n7;x\n", {}, "`skip_lines`"),
        ("id,site\n7,a,b\n", {}, "line 2 has a cell with no name"),
        ("id,site\n7,a\n7,b\n", {}, "line 3 has the key '7' again"),
        ("id,site\n,a\n", {}, "line 2 has no key"),
        ("id,id\n1,2\n", {}, "'id' twice"),
        ('id,site\n7,"a\n8,b\n', {}, "Check its quotes"),
        ("id,site\n7,a\n", {"value": "sight"}, "Did you mean 'site'?"),
        ("id;gain\n7;1,5\n", {"numbers": ["gain"]}, "`decimal`"),
        ("id;gain\n7;1.500\n", {"numbers": ["gain"], "decimal": ","}, "'1.500' is not a plain number"),
        ("", {}, "it is empty"),
        ('{"a": }', {"name": "t.json"}, "line 1 column 7"),
        ("[1]", {"name": "t.json"}, "an array of objects"),
    ],
)
def test_a_table_that_could_be_misread_is_refused_by_cause(read, content, options, words):
    with pytest.raises(JobError) as caught:
        read(content, **options)
    assert words in str(caught.value)


def test_a_number_finds_its_text_key(script):
    job = script(
        "print([app.Lookup('t', key, '?') for key in (7, 7.0, '7', JValue(7), '07', None, True)])",
        files={"t.csv": "id,site\n7,x\ntrue,y"},
        settings={"lookups": {"t": {"path": "t.csv", "value": "site"}}},
    )
    assert job.printed() == ["['x', 'x', 'x', 'x', '?', '?', 'y']"]
    assert job.processor.files[-1].name == "t.csv"
