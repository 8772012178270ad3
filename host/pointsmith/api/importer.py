"""Importers convert another tool's job definitions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Imported:
    """One job folder, for the host to write."""

    name: str
    job: dict[str, Any]
    """The contents of job.yaml."""
    files: dict[str, str] = field(default_factory=dict)
    """Other files of the folder, by name."""
    notes: list[str] = field(default_factory=list)
    """What could not be carried over, and what to do about it."""


class Importer(ABC):
    """Converts another tool's job definitions, for `pointsmith import`."""

    @abstractmethod
    def convert(self, file: Path, options: Mapping[str, str]) -> list[Imported]:
        """The jobs in `file`, or none if it is not this importer's format. `options` are from the command line."""
