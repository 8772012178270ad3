import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from jsonpointer import resolve_pointer

from pointsmith.script import JArray, JObject, JProperty, JToken, JTokenType, JValue
from tests.support.scripts import random_document, random_value


@pytest.fixture
def doc():
    return JToken.Parse('{"n": 1, "s": "12", "z": null, "o": {"f": 2.5, "x.y": true}, "l": [1, {"k": 2}, 1]}')


def test_tokens_feel_like_dicts_and_lists(doc):
    assert (doc["n"] * 1.8, doc["z"], doc.get("gone", 5), doc.get("z", 5)) == (1.8, None, 5, None)
    assert ("o" in doc, len(doc), list(doc["o"]), doc["o"].items()[0]) == (True, 5, ["f", "x.y"], ("f", 2.5))
    assert doc["l"] == [1, {"k": 2}, 1] != doc["o"]
    assert (doc["l"][-1], doc["l"][1:], {"k": 2} in doc["l"], doc["l"].get(9)) == (1, [{"k": 2}, 1], True, None)
    assert [type(item) for item in doc["l"]] == [int, JObject, int]
    assert {**doc["o"]} == {"f": 2.5, "x.y": True}
    assert (bool(JObject()), bool(JArray()), bool(doc)) == (False, False, True)
    with pytest.raises(KeyError):
        doc["gone"]


def test_a_jvalue_works_as_its_value(doc):
    f = doc.SelectToken("o.f")
    assert (f * 2, 1 - f, f > 2, round(f), float(f), f"{f:.2f}", {2.5: "x"}[f]) == (5, -1.5, True, 2, 2.5, "2.50", "x")
    assert (f.Equals(2.5), JValue(1).Equals(1.0), f.CompareTo(3), JValue().CompareTo(f)) == (True, False, -1, -1)
    assert (f.HasValues, f.Children()) == (False, [])


def test_types(doc):
    kinds = ["Integer", "String", "Null", "Object", "Array"]
    assert [token.Type.name for token in doc.PropertyValues()] == kinds
    made = JValue(True), JValue(datetime.now(UTC)), JValue(b""), JValue.CreateUndefined(), JValue.CreateComment("c")
    assert [token.Type for token in (*made, doc.First, JValue(0.5))] == [9, 12, 14, 11, 5, 4, 7]
    assert (JValue.CreateNull().Type, JValue.CreateString("2024-01-01T00:00:00Z").Type) == (10, JTokenType.String)


def test_navigation(doc):
    k = doc.SelectToken("l[1].k")
    assert [token.Type.name for token in k.Ancestors()] == ["Property", "Object", "Array", "Property", "Object"]
    assert k.Root is doc and k.AncestorsAndSelf()[0] is k and doc.Parent is None
    assert (k.Path, k.Parent.Path, k.Pointer, doc.Path, doc["o"].Last.Path) == (
        "l[1].k",
        "l[1].k",
        "/l/1/k",
        "",
        "o['x.y']",
    )
    z = doc.Property("z")
    assert (z.Previous.Name, z.Next.Name, doc.First.Previous, doc.Last.Next, JArray().First) == (
        "s",
        "o",
        None,
        None,
        None,
    )
    assert [[prop.Name for prop in side] for side in (z.BeforeSelf(), z.AfterSelf())] == [["n", "s"], ["o", "l"]]
    assert [token.Path for token in doc["l"].Descendants()] == ["l[0]", "l[1]", "l[1].k", "l[1].k", "l[2]"]
    assert (doc.At("/l/1/k"), doc.At("/l/01", 0), doc.At("/l/-", 0), doc.At("/s/0", 0), doc.At("")) == (2, 0, 0, 0, doc)
    with pytest.raises(KeyError, match="no 'g' in /o"):
        doc.At("/o/g")


def test_datahubs_helpers(doc):
    assert (doc.ScalarNames(), doc.ObjectNames(), doc.ArrayNames()) == (["n", "s", "z"], ["o"], ["l"])
    assert [[prop.Name for prop in props] for props in (doc.ObjectProperties(), doc.ArrayProperties())] == [
        ["o"],
        ["l"],
    ]
    assert doc.AllProperties() == doc.Properties() == doc.Children()
    prop = JProperty("a/b", 1)
    assert prop.FullName("/p") == JProperty.FullName(prop, "/p") == prop.FullName(prop, "/p") == "/p/a~1b"


def test_looking_up_fields(doc):
    assert (doc.GetValue("N"), doc.GetValue("N", ignoreCase=True), doc.GetValue("z").Type) == (None, 1, JTokenType.Null)
    assert (doc.TryGetValue("n"), doc.TryGetValue("q"), doc.ContainsKey("z")) == ((True, 1), (False, None), True)
    assert doc.Property("o").Value is doc["o"] is doc["o"].Value


@pytest.mark.parametrize(
    ("path", "pointers"),
    [
        ("$", [""]),
        ("o.*", ["/o/f", "/o/x.y"]),
        ("$..k", ["/l/1/k"]),
        ("l[0,2]", ["/l/0", "/l/2"]),
        ("l[1:]", ["/l/1", "/l/2"]),
        ("$['n','s']", ["/n", "/s"]),
        ("l[?(@.k === 2 && @.k !== 3)].k", ["/l/1/k"]),
        ("l[?(@.k > 5 || @.k)]", ["/l/1"]),
        ("$[?(@ =~ /1\\d/)]", ["/s"]),
        ("s[0]", []),
        ("l[-1, :1]", ["/l/2", "/l/0"]),
        ("$['\\u006e']", ["/n"]),
    ],
)
def test_select_tokens(doc, path, pointers):
    assert [token.Pointer for token in doc.SelectTokens(path)] == pointers


def test_select_token_wants_at_most_one(doc):
    assert doc.SelectToken("gone") is None is JValue("[1]").SelectToken("[0]")
    for arguments, words in [
        (["l[*]"], "matches 3"),
        (["gone", True], "nothing matches"),
        (["l[?("], "in the JSON Path .*, at character 2"),
    ]:
        with pytest.raises((ValueError, KeyError), match=words):
            doc.SelectToken(*arguments)


def test_conversions(doc):
    assert (doc.Value("s", int), doc.Value("gone", int), doc.Value("gone", str), doc.Value("n")) == (12, 0, None, 1)
    assert (JArray("1", 2.5, True).Values(int), JValue("False").ToObject(bool)) == ([1, 2, 1], False)
    assert type(doc["o"].ToObject()) is dict
    with pytest.raises(TypeError, match="cannot be converted to int"):
        doc.Value("o", int)
    assert (doc["l"].ToString(None), str(doc["l"][1]), str(doc.First)) == ('[1,{"k":2},1]', '{\n  "k": 2\n}', '"n": 1')
    assert [JValue(value).ToString() for value in ("a", None, True)] == ["a", "", "True"]


def test_deep_equality_ignores_order_but_not_type(doc):
    assert JToken.DeepEquals(JObject({"a": 1, "b": [2]}), JToken.FromObject({"b": [2], "a": 1}))
    assert not JArray(1).DeepEquals(JArray(1.0)) and not JArray(1).DeepEquals([True])
    clone = doc.DeepClone()
    clone["o"]["f"] = 0
    assert doc["o"]["f"] == 2.5


def test_changing_an_object():
    obj = JObject(JProperty("b", 1))
    obj.Add("d", [1])
    obj.AddFirst({"a": 0})
    obj.Property("b").AddAfterSelf(JProperty("c", None))
    obj.GetValue("a").Value = 5
    obj.GetValue("c").Replace({"x": 1})
    obj["b"] = obj["d"]
    obj["b"].Add(2)
    assert obj.ToString(None) == '{"a":5,"b":[1,2],"c":{"x":1},"d":[1]}'
    assert (obj.Remove("a"), obj.Remove("a")) == (True, False)
    obj.Property("c").Replace(JProperty("e", 2))
    del obj["d"]
    assert obj.ToString(None) == '{"b":[1,2],"e":2}'
    for change, words in [
        (lambda: obj.Add("e", 1), "already"),
        (obj["b"].Remove, "JProperty"),
        (obj.Remove, "no parent"),
    ]:
        with pytest.raises(ValueError, match=words):
            change()
    obj.ReplaceAll({"only": 1})
    assert obj == {"only": 1}


def test_changing_an_array():
    array, free = JArray([1, -2, -3, 1]), JObject()
    for token in array.Children():
        if token < 0:
            token.Remove()
    array.Insert(1, free)
    free["k"] = 1
    array.Last.AddBeforeSelf(7)
    assert array == [1, {"k": 1}, 7, 1]
    assert (array.IndexOf(array.Last), array.IndexOf(1), array.Contains(JValue(1)), free.Pointer) == (3, 0, False, "/1")
    assert array.Remove(free) and free.Parent is None
    array.RemoveAt(0)
    array.Add(array)
    target = [0] * 4
    array.CopyTo(target, 1)
    assert target == [0, 7, 1, [7, 1]]
    with pytest.raises(IndexError):
        array.Insert(9, 1)
    array.Clear()
    assert (array.Count, array.IsReadOnly) == (0, False)


@pytest.mark.parametrize(
    ("options", "items", "kept"),
    [
        ({}, [1, 2, 2], 1),
        ({"arrays": "union"}, [1, 2], 1),
        ({"arrays": "replace"}, [2], 1),
        ({"arrays": "merge", "nulls": True}, [2, 2], None),
    ],
)
def test_merge(options, items, kept):
    obj = JObject({"l": [1, 2], "o": {"a": 1, "b": 1}})
    obj.Merge({"l": [2], "o": {"a": None, "b": {"c": 1}}, "new": None}, **options)
    assert obj == {"l": items, "o": {"a": kept, "b": {"c": 1}}, "new": None}


def test_every_tokens_pointer_and_path_resolve_to_it_even_after_changes():
    rng = random.Random(6)
    for _ in range(150):
        root = JToken.FromObject(random_document(rng, 3))
        for token in rng.choices(root.DescendantsAndSelf(), k=rng.randrange(4)):
            if isinstance(token, JProperty):
                rng.choice([token.AddBeforeSelf, token.Replace])({f"new{rng.random()}": 1}) if token.Parent else None
            elif isinstance(token.Parent, JArray):
                rng.choice([token.AddBeforeSelf, token.Replace, lambda _, token=token: token.Remove()])(
                    random_value(rng, 1)
                )
        data = root.ToObject()
        for token in root.DescendantsAndSelf():
            if not isinstance(token, JProperty):
                assert repr(resolve_pointer(data, token.Pointer)) == repr(token) == repr(root.At(token.Pointer))
                assert root.SelectToken(token.Path) is token


def test_tokens_convert_to_and_from_decimals():
    token = JToken.FromObject({"float": 0.1, "text": "12.50", "exact": Decimal("1.6")})
    assert [str(token.Value(key, Decimal)) for key in token] == ["0.1", "12.50", "1.6"]
    assert token.Value("exact", int) == 2
