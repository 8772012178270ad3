import pickle
import re
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from pointsmith import Settings
from pointsmith.base.times import to_micros
from pointsmith.kit.placeholders import Placeholders, Scope, Template
from pointsmith.kit.placeholders.field_names import parse_name, spell_name
from pointsmith.kit.placeholders.parser import USAGE

EVERYTHING = (*USAGE, "FIELD")


def scope(**changes):
    settings = {
        "now": to_micros(datetime.fromisoformat("2024-03-01T00:30:00Z")),
        "zone": ZoneInfo("UTC"),
        "item": 'north,"a, b"',
        "item_columns": ["site", "label"],
        "origin": "https://me@plant.example:8443/api/v1/state.json?x=1",
        "path": ("sites", 2, "pumps", 0),
        "record": {"id": "eu.de.ber", "n": 0.1, "on": True, "a b": {"c": [7, 8]}, "code": "B", "none": None},
        "lists": {"codes": ["A=alpha", "B = beta=2", "B=late"], "rows": ["x;B;bee", 'B,"b, c"']},
    }
    return Scope(**settings | changes)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("plain $ {text} $${ITEM}", "plain $ {text} ${ITEM}"),
        ("${ITEM?column(0)}/${ ITEM?column('label')?url }", "north/a%2C%20b"),
        ("${HOST} ${PATH} ${FILE} ${DIRECTORY}", "plant.example /api/v1/state.json state.json /api/v1"),
        ("${PARENT} ${PARENT(2)} ${PARENT(3)}", "pumps 2 sites"),
        ("${PARENT(5)}.${PARENT(4)}.${PARENT(3)}.${PARENT}", "sites.pumps"),
        ('${TIME("previous_day", "yyyy-MM-dd")} ${TIME("now", "MM") - 1}', "2024-02-29 2"),
        ("${id?keep_after('.')} ${id?keep_after_last('.')}", "de.ber ber"),
        ("${id?keep_before('.')} ${id?keep_before_last('.')}", "eu eu.de"),
        ("[${id?keep_after('x')}${id?keep_after_last('x')}] ${id?keep_before_last('x')}", "[] eu.de.ber"),
        ("${id?replace('.', '}')?remove_beginning('eu')?remove_ending('r')?upper_case}", "}DE}BE"),
        ("${id?split('.')[1]} ${\"id\"?split('.')[0]}", "de eu"),
        ("${['a b'].c.1} ${['a b'].c.[0]} ${['a b'].c[0]} ${on}", "8 7 7 true"),
        ("${n + 0.2} ${(n + 0.9) * 3 - 1} ${1 / 4}", "0.3 2 0.25"),
        ("${none!'-'} ${absent!code}${absent!}", "- B"),
        ("${LOOKUP('codes', code)} ${LOOKUP('codes', 'A')} ${LOOKUP('codes', id)!id}", "beta=2 alpha eu.de.ber"),
        (
            "${LOOKUP('rows', code, 2, 3, ';')} ${LOOKUP('rows', code, 1, 2)} ${LOOKUP('rows', 'x', ';')}",
            "bee b, c B;bee",
        ),
    ],
)
def test_placeholders_are_filled_in(text, expected):
    assert pickle.loads(pickle.dumps(Template(text, EVERYTHING))).render(scope()) == expected


def test_a_local_file_gives_its_name_and_folder_even_with_a_question_mark():
    template = Template("${DIRECTORY}|${FILE}", EVERYTHING)
    assert template.render(scope(origin="/in/why?#1.json")) == "/in|why?#1.json"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ab${ITEM", "character 9, in ${ITEM: expected }"),
        ("${}", "character 3"),
        ("${ITEM?keep_afer('x')}", "Did you mean 'keep_after'?"),
        ("${ITEM?replace('x')}", "takes 2 arguments, not 1"),
        ("${ITEM?column(-1)}", "write ?column(0)"),
        ("${TIME('now')}", 'write TIME("previous_day"'),
        ("${TIME('yesterdy', 'yyyy')}", "Did you mean 'yesterday'?"),
        ("${PARENT(0)}", "n from 1"),
        ("${open('x')}", "open is not a placeholder"),
        ("${DATE_ITEM('now', 'now', 0, 'DAY', 'd')}", "write DATE_ITEM"),
        ("${DATE_ITEM('now', 'now', 1, 'DAY', 'd')}${DATE_ITEM('today', 'now', 1, 'DAY', 'd')}", "differ only"),
    ],
)
def test_a_mistake_is_found_when_the_text_is_parsed(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        Template(text, EVERYTHING)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("${cod}", "${cod}: the field cod is missing or null. Did you mean 'code'?"),
        ("${['a b']}", "is not a single value"),
        ("${ITEM?column(2)}", "has no column 2"),
        ("${ITEM?column('sit')}", "Did you mean 'site'?"),
        ("${LOOKUP('codes', id)}", "has no key 'eu.de.ber'"),
        ("${id * 2}", "is not a number"),
        ("${n / 0}", "has no value"),
    ],
)
def test_a_value_that_cannot_be_had_is_an_error_that_names_the_placeholder(text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        Template(text, EVERYTHING).render(scope())


def test_a_setting_refuses_placeholders_that_it_does_not_allow():
    class Block(Settings):
        url: Annotated[Template, Placeholders("ITEM", "TIME")]

    assert Block(url="/${ITEM}").url.uses == {"ITEM"}
    with pytest.raises(ValidationError, match="HOST is not a placeholder of this setting, which takes ITEM, TIME"):
        Block(url="/${HOST}")
    with pytest.raises(ValidationError, match=re.escape("write ${ENV.SITE}")):
        Block(url="/${SITE}")


def test_escape_sees_only_the_values_and_a_value_is_never_parsed():
    seen = []

    def escape(value):
        seen.append((value.before, value.encoded, value.uses))
        return f"<{value}>"

    assert Template("/${ITEM}/${ITEM?url}", ["ITEM"]).render(scope(item="${x}"), escape) == "/<${x}>/<%24%7Bx%7D>"
    assert seen == [("/", False, {"ITEM"}), ("/<${x}>/", True, {"ITEM"})]


def test_date_item_gives_each_step_with_both_ends_and_no_drift():
    template = Template("${DATE_ITEM('2023-12-31', '2024-03-31', 1, 'MONTH', 'MMdd')}", EVERYTHING)
    assert template.expand(scope()) == ["1231", "0131", "0229", "0331"]


def test_date_item_refuses_an_endless_range():
    with pytest.raises(ValueError, match="over 10,000 steps"):
        Template("${DATE_ITEM('2000-01-01', 'null', 1, 'SECOND', 'iso')}", EVERYTHING).expand(scope())


@pytest.mark.parametrize("path", [("a", 0, "b-c"), ("pm2.5", "x", 1), ("it's", "a\\n"), ("",), ("a]", "*")])
def test_a_field_name_reads_back_as_its_keys(path):
    assert parse_name(spell_name(path)) == tuple(map(str, path))
