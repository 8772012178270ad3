"""The names that every script has, for editors and type checkers: `from pointsmith.script import app, input`.

The sandbox accepts that line, and gives the script the running job's `app` and `input`. The classes here are the
real ones, so what an editor offers cannot drift from what runs.
"""

from pointsmith.scripting.names import *  # noqa: F403
from pointsmith.scripting.names import __all__ as __all__
