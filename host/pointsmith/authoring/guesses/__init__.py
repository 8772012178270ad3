"""Guesses how messages hold their readings, and tries each guess on the samples before it is offered."""

from pointsmith.authoring.guesses.layouts import guess_each, guess_fields
from pointsmith.authoring.guesses.model import Certainty, FromTopic, Guess, GuessedField, Layout, Rows, RowsKind
from pointsmith.authoring.guesses.values import EACH, Keys, leaves, pointer_to

__all__ = [
    "EACH",
    "Certainty",
    "FromTopic",
    "Guess",
    "GuessedField",
    "Keys",
    "Layout",
    "Rows",
    "RowsKind",
    "guess_each",
    "guess_fields",
    "leaves",
    "pointer_to",
]
