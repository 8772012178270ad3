"""Reads and writes YAML so that no number or time is rounded or respelt on the way."""

import io
import sys
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.representer import RoundTripRepresenter

from pointsmith.base.numerals import Numeral, numeral

_TAG = "tag:yaml.org,2002:"


def yaml_reader() -> YAML:
    """It gives a `Numeral` for an oddly spelt number, and text for a date or a time."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def to_yaml(values: Mapping[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.Representer = _Representer
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = sys.maxsize
    yaml.dump(dict(values), text)
    return text.getvalue()


class _Constructor(SafeConstructor):
    def number(self, node: ScalarNode) -> Any:
        return numeral(node.value, SafeConstructor.yaml_constructors[str(node.tag)](self, node))

    def flatten_mapping(self, node: MappingNode) -> None:
        """A key such as 01 or 1.10 is text, so that it differs from 1 and 1.1."""
        for index, (key, value) in enumerate(node.value):
            if key.tag in (_TAG + "int", _TAG + "float") and isinstance(self.number(key), Numeral):
                node.value[index] = ScalarNode(_TAG + "str", key.value, key.start_mark, key.end_mark), value
        super().flatten_mapping(node)


class _Representer(RoundTripRepresenter):
    def number(self, number: Numeral | Decimal) -> ScalarNode:
        return self.represent_scalar(_TAG + ("int" if isinstance(number, int) else "float"), str(number))

    def text(self, text: str) -> ScalarNode:
        """Only double quotes have escapes, without which a reader folds U+0085 into a space."""
        return self.represent_scalar(_TAG + "str", text, style=None if text.isprintable() else '"')

    def ignore_aliases(self, data: Any) -> bool:
        return isinstance(data, Numeral | Decimal) or super().ignore_aliases(data)


_Constructor.add_constructor(_TAG + "int", _Constructor.number)
_Constructor.add_constructor(_TAG + "float", _Constructor.number)
_Constructor.add_constructor(_TAG + "timestamp", _Constructor.construct_scalar)
_Representer.add_multi_representer(Numeral, _Representer.number)
_Representer.add_representer(Decimal, _Representer.number)
_Representer.add_representer(str, _Representer.text)
