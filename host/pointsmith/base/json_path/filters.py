"""A JSON Path's filters, `[?(@.load > 1)]`. python-jsonpath evaluates them, and is imported only if there is one."""

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
FIRST_MARK = 0xF0000
MARK = "[\U000f0000-\U000f0fff]"
"""Each placeholder stands in a path's text as one private-use character."""

REGEX = r"=~\s*/(?:[^/\\]|\\.)*/"
_TOKEN = re.compile(rf"(?P<regex>{REGEX})|(?P<quoted>{QUOTED})|(?P<mark>{MARK})|(?P<strict>[=!]==)")
_NOT_IN = re.compile(
    rf"{REGEX}|{QUOTED}|(?P<left>@(?:{QUOTED}|[^\s'\"])*)\s+nin\s+(?P<right>\[(?:{QUOTED}|[^]'\"])*\])"
)
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?", re.ASCII)


def unescape(quoted: str) -> str:
    """The text between quotes. A backslash before anything but a quote, a backslash, n or t is kept."""
    return re.sub(r"""\\(['"\\nt])""", lambda match: {"n": "\n", "t": "\t"}.get(match[1], match[1]), quoted)


class Filter:
    def __init__(self, marked: str) -> None:
        # Jayway's `nin` is not among the library's operators.
        self._marked = _NOT_IN.sub(lambda m: f"!({m['left']} in {m['right']})" if m["left"] else m[0], marked)
        if re.search(rf"\.{MARK}", re.sub(QUOTED, "", marked)):
            raise ValueError("in a filter, write a key that is a placeholder as @['${ITEM}']")
        _compile(self._filled(dict.fromkeys(map(ord, re.findall(MARK, marked)), "0")))

    def bound(self, values: Sequence[str], root: Any) -> Callable[[Any], object]:
        """The test of one candidate, with these values for the placeholders."""
        from jsonpath.selectors import FilterContext

        selector = _compile(self._filled(dict(enumerate(values, FIRST_MARK))))
        return lambda node: selector.expression.evaluate(FilterContext(env=selector.env, current=node, root=root))

    def _filled(self, values: dict[int, str]) -> str:
        def literal(token: re.Match[str]) -> str:
            text = token[0]
            if token["strict"]:  # Newtonsoft's `===` and `!==`.
                return text[:2]
            if token["mark"]:
                value = values.get(ord(text), text)
                return value if _JSON_NUMBER.fullmatch(value) else json.dumps(value)
            if not re.search(MARK, text):
                return text
            if token["regex"]:
                return text.translate({mark: re.escape(value).replace("/", r"\x2f") for mark, value in values.items()})
            return json.dumps(unescape(text[1:-1]).translate(values))

        return _TOKEN.sub(literal, self._marked)


@lru_cache(maxsize=256)
def _compile(text: str) -> Any:
    import jsonpath

    try:
        selectors = jsonpath.JSONPathEnvironment().compile(f"$[{text}]").segments[0].selectors  # type: ignore[union-attr]
    except (jsonpath.JSONPathError, re.error) as error:
        raise ValueError(f"the filter cannot be read: {error.args[0]}") from None
    if len(selectors) > 1:
        raise ValueError("a filter stands alone in its brackets. Join conditions with ||")
    return selectors[0]
