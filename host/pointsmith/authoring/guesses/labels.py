"""Finds the fields that could say which series a reading belongs to: its device, its name and its tags."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pointsmith.authoring.guesses.model import Certainty, GuessedField, PassedOver
from pointsmith.authoring.guesses.times import is_time_name
from pointsmith.authoring.guesses.values import Columns, Keys, at, leaves, members, present, score, words
from pointsmith.scripting.values import DECIMAL

CLEAR_DEVICE = 8
_LEAST_DEVICE = 3
_DEVICES = {
    r"(device|dev)_?(id|eui|uid|uuid)|device|entity(_id)?": 10,
    r"(sensor|station|meter|machine|asset|node|host|vehicle|equipment|thing|inverter|turbine|pump|logger|tracker)"
    r"_?(id|name|code)?|device_?name": 9,
    r"(device_)?serial(_?(number|no))?|sn|mac(_?addr(ess)?)?|imei|vin|mmsi|client_?id|ieee_addr(ess)?|eui": 8,
    r"id|uid|uuid|friendly_name|publisher_id": 6,
    r"(gateway|gw|site|plant)_?(id|eui|name)|gateway|instance|src": 5,
    r"name|site|source": 4,
}
_WRAPPERS = re.compile(
    r"meta|meta_?data|head|headers?|info|device_info|identity|tags|labels|context|properties|attributes|metric"
    r"|data|payload|body|message|msg|after|reported|state"
)
"""Objects whose `id` is that of the message's sender, unlike the one in {"wifi": {"id": 7}}."""
_VALUES = re.compile(r"value|val|v|reading|(numeric|double|float|current|present|measured)_value")
_POINT_NAMES = {
    r"(metric|tag|point|signal|variable|parameter|param|measurement|measure|property|register|datapoint|field)"
    r"(_?(name|key|id|path))?|key|k|quantity|value_type|obis|display_name": 10,
    r"name|n|label|target": 8,
    r"(sensor_|measurement_|reading_)?type|kind|sensor(_name)?|channel|id|node_id|code|topic|path|address": 4,
}
_QUANTITIES = re.compile(
    r"(.*_)?(temp|temperature|thermal|humidity|hum|pressure|voltage|volts?|current|power|energy|frequency|speed|rpm"
    r"|flow|level|battery|rssi|snr|co_2|pm_\d+|lux|illuminance|vibration|torque|moisture|rain|cpu|mem|memory|disk)"
    r"(_.*)?"
)
_KINDS_OF_MESSAGE = re.compile(r"status|state|telemetry|heartbeat|event|update|data|reading|measurement|uplink|init")
_TAGS = re.compile(
    r"(.*_)?(channel|chan|ch|phase|id|name|type|kind|model|topic|sensor|probe|zone|room|location|site|line|port|slot"
    r"|index|axis|unit|interface|cpu|region|area|symbol|tariff|circuit|address|register)|(.*_)?(tags|labels|metric)_.*"
)
_NEVER_TAGS = re.compile(
    r"(.*_)?(msg|message|event|request|trace|correlation|deduplication|packet|record|row|transaction)(_?id)?"
    r"|(.*_)?(seq|sequence|status|state|mode|quality|text|description|error|data|payload|raw|value|val|v)"
)
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|[0-9a-f]{24}", re.IGNORECASE)
_MANY = 20
_FEW_FIELDS = 12
_LONGEST_LABEL = 100


def is_quantity(text: Any) -> bool:
    """`temperature` is one. `temp-sensor-1` is a device."""
    name = words(text)
    is_device = re.search(r"sensor|meter|probe|node|station|plant|pump|(?<!co)(?<!pm)_\d+$", name)
    return bool(_QUANTITIES.fullmatch(name)) and not is_device


def guess_value(objects: Sequence[Any]) -> Keys | None:
    """The field whose name says only that it is the value."""
    found = {
        keys for each in objects[:_MANY] for keys, _ in members(each) if keys and _VALUES.fullmatch(words(keys[-1]))
    }
    depth = min(map(len, found), default=0)
    nearest = [keys for keys in found if len(keys) == depth]
    if len(nearest) != 1 or any(isinstance(at(each, nearest[0]), dict | list) for each in objects):
        return None
    return nearest[0]


def guess_name(objects: Sequence[Any], columns: Columns, value: Keys | None) -> GuessedField | None:
    """The field whose text says what was measured."""
    ranked = {}
    is_small = len({keys for keys, _ in leaves(objects[0])}) <= _FEW_FIELDS if objects else False
    for keys, column in columns.items():
        named, texts = score(words(keys[-1]), _POINT_NAMES), present(column)
        if not named or not all(isinstance(text, str) and len(text) <= _LONGEST_LABEL for text in texts):
            continue
        distinct = set(texts)
        are_quantities = 2 * sum(map(is_quantity, distinct)) >= len(distinct)
        are_paths = all(re.search(r"\w[./]\w+[./]\w|^ns=", text) for text in distinct)
        if keys[-1] == "__name__":
            fits = True
        elif value and keys[:-1] == value[:-1]:
            # `v` may be a voltage, beside the name of its meter.
            is_pair = is_small and (words(value[-1]) != "v" or named == 10 or len(str(keys[-1])) == 1)
            fits = are_quantities or are_paths or (named > 4 and is_pair)
        else:
            fits = are_quantities or (are_paths and words(keys[-1]) in ("metric", "target", "tag"))
            fits = fits and named > 4 and len(keys) == 1 and (is_small or len(distinct) > 1)
        if fits:
            verdict = Certainty.LIKELY, "its key says so, and the values have no other name"
            if are_quantities:
                verdict = Certainty.SURE, "its text says what was measured"
            ranked[GuessedField(keys, texts[0], *verdict)] = (are_quantities, named)
    return max(ranked, key=ranked.__getitem__, default=None)


def device_candidates(
    columns: Columns, holder: str, *, in_list: bool, times: Sequence[Any]
) -> tuple[list[tuple[GuessedField, int]], list[PassedOver]]:
    """The plausible ones with their scores, best first, and the others. `holder` is the key of the objects' array."""
    ranked, passed_over = [], []
    scores = {keys: _device_score(keys, holder) for keys in columns}
    alike = defaultdict(set)  # Such as /inverter1/serial and /inverter2/serial.
    for keys, points in scores.items():
        alike[len(keys), keys[-1], points].add(tuple(columns[keys]))
    for keys, column in columns.items():
        values, points = present(column), scores[keys]
        if points < _LEAST_DEVICE or any(type(value) is float for value in values):
            continue
        problem = _not_a_device(values, points, in_list, times)
        if len(alike[len(keys), keys[-1], points]) > 1:
            problem = "the message has others like it"
        if problem:
            passed_over.append(PassedOver(keys, "device", problem))
            continue
        if missing := len(column) - len(values):
            verdict = Certainty.UNSURE, f"{missing:,} of {len(column):,} samples lack it, and will be rejected"
        elif points < CLEAR_DEVICE - 1:
            verdict = Certainty.UNSURE, "its name could stand for other things"
        elif len(set(values)) < len(values):
            verdict = Certainty.SURE, "its name says so, and it recurs in the samples"
        else:
            verdict = Certainty.LIKELY, "its name says so, but no device is in two samples"
        rank = len(values) > 0.99 * len(column), points, -len(keys), len(set(values))
        ranked.append((rank, GuessedField(keys, values[0], *verdict), points))
    return [(field, points) for _, field, points in sorted(ranked, key=lambda each: each[0], reverse=True)], passed_over


def _device_score(keys: Keys, holder: str) -> int:
    own = score(words(keys[-1]), _DEVICES)
    # {"device": {"id": 7}} and {"devices": [{"id": 7}]} say as much as {"device_id": 7}.
    joined = score(words(*(holder.removesuffix("s"), *keys)[-2:]), _DEVICES)
    depth = sum(not _WRAPPERS.fullmatch(words(key)) for key in keys[:-1])
    return max(joined, own - depth * (1 if own > 6 else 4))


def _not_a_device(values: Sequence[Any], points: int, in_list: bool, times: Sequence[Any]) -> str:
    distinct = set(values)
    if all(map(is_quantity, distinct)):
        return "it says what was measured"
    if points >= CLEAR_DEVICE:
        return ""
    if all(_KINDS_OF_MESSAGE.fullmatch(words(value)) for value in distinct):
        return "it says what kind of message this is"
    if is_index(values):
        return "so small a number is more likely a channel"
    share_a_time = len(set(times)) < len(times)
    if len(distinct) == len(values) > 1 and not share_a_time and _numbers_messages(values, in_list, bool(times)):
        return "no value comes twice, so it is more likely the message's own id"
    return ""


def is_index(values: Sequence[Any]) -> bool:
    is_small = all(type(value) is int and 0 <= value < 10 for value in values)
    return is_small and (0 in values or len(set(values)) == 1)


def _numbers_messages(values: Sequence[Any], in_list: bool, have_times: bool) -> bool:
    """Of values that all differ. The elements of one list may well be as many devices."""
    if all(type(value) is int for value in values) and {b - a for a, b in pairwise(values)} in ({1}, {-1}):
        return len(values) > 2 and (have_times or not in_list)
    return not in_list and (len(values) >= _MANY or all(_UUID.fullmatch(str(value)) for value in values))


def tag_candidates(columns: Columns, *, by_name: bool, in_list: bool) -> list[GuessedField]:
    """Fields that could tell series apart: those whose names say so, or else any short text that recurs."""
    found = []
    for keys, column in columns.items():
        values, name = present(column), words(*keys[-2:])
        if _NEVER_TAGS.fullmatch(name) or is_time_name(keys[-1]) or len(set(column)) < 2:
            continue
        if any(type(value) is float or len(str(value)) > _LONGEST_LABEL for value in values):
            continue
        recurs = len(set(values)) < len(values)
        if _TAGS.fullmatch(name) or score(words(keys[-1]), _DEVICES):
            is_id = words(keys[-1]) in ("id", "uid", "uuid")
            fits = recurs or not (is_id and _numbers_messages(values, in_list, have_times=False))
        else:
            is_text = all(isinstance(value, str) and not DECIMAL.fullmatch(value) for value in values)
            fits = not by_name and is_text and (recurs or in_list)
        if fits:
            reason = "without it, readings would share a series and time"
            found.append(GuessedField(keys, values[0], Certainty.LIKELY, reason))
    return found
