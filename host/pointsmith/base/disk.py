"""Making what was written outlast a power cut."""

import os


def sync_folder(path: str | os.PathLike[str]) -> None:
    """Makes the names of a folder's files durable."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
