from contextlib import ExitStack, closing

import pytest

from tests.support.webhooks import Hook


@pytest.fixture
def listen(tmp_path):
    with ExitStack() as hooks:
        yield lambda **settings: hooks.enter_context(closing(Hook(tmp_path, **settings)))
