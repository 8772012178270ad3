from tests.support.scripts import script

__all__ = ["script"]
