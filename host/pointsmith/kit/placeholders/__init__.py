"""Text with `${...}` placeholders: parsed once, never with eval, and filled in from a `Scope`.

Declare a setting with the placeholders that it allows. A mistake is then a job-file error, with its position:

    url: Annotated[Template, Placeholders("ITEM", "TIME", "DATE_ITEM")]

    scope = Scope(now=job.now(), zone=job.timezone, item="a b", item_columns=["name"])
    settings.url.render(scope, escape)     # one text
    settings.url.expand(scope, escape)     # a text for each step of DATE_ITEM; just one without it
    settings.url.steps(scope)              # the scopes behind `expand`, to render a payload or header in step
    settings.url.uses                      # {"ITEM", "TIME"}; `.text` is the setting as written

`Template(text, allowed)` parses text that is no setting. `escape` is called for each placeholder's value and never
for the author's own text. It gets a `Value`: a str that also tells whether it is already `?url`-`encoded`, which
placeholders it `uses` (TIME's slashes are the author's, an item's are not), and the text `before` it.
Parsing and rendering raise ValueError, with a sentence for the user. A template can be pickled.

    ITEM, ITEM?column(0), ITEM?column('name')      Scope.item, and a cell of it as a CSV row
    TIME("previous_day", "yyyy-MM-dd")             a calendar expression, in a time pattern
    DATE_ITEM(start, end, count, "DAY", pattern)   each step from start to end, both included; an end of "null" is now
    HOST, PATH, FILE, DIRECTORY                    parts of Scope.origin, a URL or a file's path
    PARENT, PARENT(n)                              names on Scope.path, counted from its end
    LOOKUP(list, key[, separator])                 the value of a key=value row of Scope.lists[list]
    LOOKUP(list, key, key_column, value_column[, separator])     the same from CSV rows; columns count from 1
    a.b, ['x y'], "a"                              a field of Scope.record; allow these with "FIELD"

A value may be followed by functions (`?keep_after('.')`, see functions.py), an index (`?split(',')[0]`) and a default
for when it is missing (`!'none'`), and used in `+ - * /`. `$${` is a literal `${`.
"""

from pointsmith.kit.placeholders.calendar import CalendarExpression
from pointsmith.kit.placeholders.field_names import Bare, FieldPath, parse_name, spell_name, value_at
from pointsmith.kit.placeholders.functions import to_number
from pointsmith.kit.placeholders.scope import Scope
from pointsmith.kit.placeholders.template import Placeholders, Template, Value

__all__ = [
    "Bare",
    "CalendarExpression",
    "FieldPath",
    "Placeholders",
    "Scope",
    "Template",
    "Value",
    "parse_name",
    "spell_name",
    "to_number",
    "value_at",
]
