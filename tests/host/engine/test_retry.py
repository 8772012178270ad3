import pytest

from pointsmith import PointsmithError, Unavailable
from pointsmith.engine.retry import Retry


class Pauses(list):
    """In place of the stop event: it notes each wait, and makes none."""

    wait = list.append


def busy_once(seconds):
    errors = [Unavailable("busy", retry_after=seconds)]

    def attempt():
        if errors:
            raise errors.pop()
        return "done"

    return attempt


@pytest.mark.parametrize("retry_for", [30, None])
def test_a_server_s_own_pause_is_kept(retry_for):
    assert Retry(retry_for, pauses := Pauses(), print)("The sink", busy_once(20)) == "done"
    assert pauses == [20]


def test_a_pause_that_outlasts_retry_for_ends_the_run_at_once():
    with pytest.raises(PointsmithError, match="a wait of 60 s, past retry_for"):
        Retry(30, pauses := Pauses(), print)("The sink", busy_once(60))
    assert not pauses
