"""What a caller of the library is raised."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from pointsmith.base.errors import PointsmithError
from pointsmith.base.secrets import redact

P = ParamSpec("P")
T = TypeVar("T")


def own_errors(function: Callable[P, T]) -> Callable[P, T]:
    """Makes an `OSError` a `PointsmithError`, and takes secrets out of errors, since callers log them."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except BrokenPipeError:  # It comes from the caller's own reporter.
            raise
        except PointsmithError as error:
            _hide_secrets(error)
            raise
        except OSError as error:
            raise PointsmithError(redact(str(error))).with_traceback(error.__traceback__) from None

    return call


def _hide_secrets(error: PointsmithError) -> None:
    from traceback import format_exception

    error.args = (redact(str(error)),)
    text = "".join(format_exception(error, limit=0))
    if redact(text) != text:
        error.__cause__ = None  # This also keeps the error that it came from out of a traceback.
