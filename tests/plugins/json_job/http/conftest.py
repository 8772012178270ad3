from tests.support.polling import poll, web  # noqa: F401
