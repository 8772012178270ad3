import random

import pytest

from pointsmith.base.deadlines import Deadlines
from pointsmith.base.page_text import decode_page, encode_page
from pointsmith.base.pages import Pages
from pointsmith.journal.memory import apply_changes


def test_pages_give_back_what_a_dict_holds_and_stay_in_proportion():
    chance, memory, model = random.Random(1), {"kind": {"other": "1"}}, {}
    pages = Pages({}, "p.")
    for round in range(600):
        for _ in range(chance.choice([1, 3, 80])):
            key = str(chance.randrange(300))
            if key in model and chance.random() < 0.3:
                del model[key], pages[key]
            else:
                model[key] = pages[key] = chance.choice([[chance.random(), "é\ud800"]] * 20 + [chance.randbytes(9)])
        apply_changes(memory, {"kind": pages.save()})
        if round % 20 == 0:
            pages = Pages(memory["kind"], "p.")
            assert dict(pages) == model
        assert sum(len(decode_page(text)) for key, text in memory["kind"].items() if key != "other") < 3 * 300


def test_a_save_costs_what_has_changed_however_much_is_held():
    pages = Pages({}, "")
    pages.update(dict.fromkeys(map(str, range(100_000)), 0))
    pages.save()
    written = 0
    for round in range(300):
        pages.update(dict.fromkeys(map(str, range(1000)), round))
        written += sum(len(decode_page(text)) for text in pages.save().values() if text)
    assert written < 2.5 * 300 * 1000


@pytest.mark.parametrize(
    "page",
    [
        {},
        {"a": None, "b": [1, "two\nlines"]},
        {"a\nb": b"\n\n{", "": b"", "é\ud800": b"\xff", "gone": None, "text": "\n"},
        {str(number): ["same", 2**70] for number in range(5000)},
    ],
    ids=["empty", "JSON", "bytes", "large"],
)
def test_a_page_reads_back_as_it_was(page):
    text = encode_page(page)
    assert decode_page(text) == page
    assert text.isascii() and len(text) < 20_000


def test_deadlines_come_in_order_however_they_are_moved():
    chance, deadlines, model = random.Random(2), Deadlines(), {}
    for clock in range(5000):
        key = str(chance.randrange(200))
        if chance.random() < 0.2:
            deadlines.discard(key)
            model.pop(key, None)
        else:
            model[key] = clock + chance.choice([0, 5, 300, 10**6])
            deadlines.set(key, model[key])
        for _, overdue in sorted((due, key) for key, due in model.items() if due <= clock):
            assert deadlines.pop(clock) == overdue
            del model[overdue]
        assert deadlines.pop(clock) is None
        assert not model or clock < deadlines.earliest() <= min(model.values())
