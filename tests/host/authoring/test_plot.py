import pytest

from pointsmith.library import Selection, read_series
from pointsmith.store.database import Store

START = 1700000000 * 10**6


@pytest.fixture
def stored(project):
    with Store(project.store).transaction() as connection:
        connection.execute(f"""
            INSERT INTO _pointsmith.series VALUES
                (1, 'j', 'a', 'temp', '{{}}', 'float'),
                (2, 'j', e'b\\x1b[2J', 'temp', '{{"it''s/a":"x"}}', 'float'),
                (3, 'j', 'a', 'mode', '{{}}', 'text');
            INSERT INTO _pointsmith.readings (series, time, value, text)
            SELECT 1, make_timestamptz({START} + n * 1000000), if(n = 7777, 99, n % 10), NULL FROM range(20000) AS t(n)
            UNION ALL SELECT 2, make_timestamptz({START}), -5, NULL
            UNION ALL SELECT 3, now(), NULL, 'auto'
        """)
    return project


def test_thinning_keeps_a_lone_spike(stored):
    [series], total = read_series(Selection("temp", ["a"]), most=6, steps=10, store=stored.store)
    assert (START + 7777 * 10**6, 99) in series.points and len(series.points) <= 40
    assert (series.count, total, series.points[-1]) == (20000, 1, (START + 19999 * 10**6, 9))


def test_each_series_is_drawn_and_named(stored):
    title, _, top, *rest = stored.cli("plot", "temp").stdout.splitlines()
    assert title == "temp, 2023-11-14T22:13:20Z to 2023-11-15T03:46:39Z"
    assert top.startswith("99") and top.count("*") == 1
    assert rest[-2:] == [
        "** a: 20,000 points, min 0, max 99, last 9",
        "oo b\\x1b[2J it's/a=x: 1 point, min -5, max -5, last -5",
    ]


def test_options_narrow_it(stored):
    assert "20,000" not in stored.cli("plot", "temp", "--tag", "it's/a=x").stdout
    window = "--since", "2023-11-14T22:13:21", "--until", "2023-11-14T23:13:25+01:00"
    assert stored.cli("plot", "temp", "--job", "j", *window).stdout.endswith("a: 5 points, min 1, max 5, last 5\n")


def test_nothing_to_draw_says_why(stored):
    assert "Did you mean 'temp'?" in stored.cli("plot", "tmp", status=1).stderr
    assert "are text" in stored.cli("plot", "mode", status=1).stderr
    assert "It has points from 2023-11-14" in stored.cli("plot", "temp", "--since", "2h", status=1).stderr


def test_values_too_far_apart_are_named(stored):
    with Store(stored.store).transaction() as connection:
        connection.execute("UPDATE _pointsmith.readings SET value = if(value > 5, 1e308, -1e308) WHERE series < 3")
    assert "too far apart" in stored.cli("plot", "temp", status=1).stderr
