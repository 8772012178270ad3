"""Reads an export, and keeps track of what was read, so that the rest can be listed."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from pointsmith import JobError

CLASS_PREFIX = "com.axibase.collector.model."
ENV = "${ENV."
_SNIFFED_BYTES = 65_536
_UNSET = ("", "false", "0", "-1")


class _NoDoctype(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        # Entities can be declared nowhere else, so none can be expanded or fetched.
        raise ElementTree.ParseError("it has a DOCTYPE, which an export never does")


class Block:
    """An element whose children are settings."""

    def __init__(self, element: ElementTree.Element) -> None:
        self._element = element
        self._read: set[str] = set()
        self._inner: list[tuple[str, Block]] = []

    @property
    def kind(self) -> str:
        return self._element.tag.rpartition(".")[2]

    def _find(self, name: str) -> ElementTree.Element | None:
        self._read.add(name)
        return self._element.find(name)

    def text(self, name: str) -> str:
        return "" if (element := self._find(name)) is None else (element.text or "").strip()

    def flag(self, name: str) -> bool:
        return self.choice(name).lower() == "true"

    def choice(self, name: str) -> str:
        """Text that decides how the job is written. One that is left to the environment counts as unset and unread."""
        if ENV in (text := self.text(name)):
            self._read.discard(name)
            return ""
        return text

    def lower(self, name: str) -> str:
        """In lower case, but for placeholders."""
        return re.sub(r"(\$\{[^}]*\})|[A-Z]", lambda match: match[1] or match[0].lower(), self.text(name))

    def number(self, name: str, most: int = sys.maxsize) -> int | str:
        """A number for the job to hold, 0 if it is unset, or text that takes it from the environment."""
        if ENV in (text := self.text(name) or "0"):
            return text
        if not re.fullmatch(r"-?\d{1,18}", text):
            raise ValueError(f"<{name}> should be a whole number, not {text[:40]!r}")
        return min(max(int(text), 0), most)

    def strings(self, name: str) -> list[str]:
        """A list's <string>s, or the lines of its text."""
        if (element := self._find(name)) is None:
            return []
        texts = [child.text or "" for child in element] or (element.text or "").splitlines()
        return [text.strip() for text in texts if text.strip()]

    def pairs(self, name: str) -> dict[str, str]:
        """A map's <entry>s, or its key=value strings."""
        if (element := self._find(name)) is None:
            return {}
        entries = [[(part.text or "").strip() for part in entry] for entry in element.findall("entry")]
        entries = entries or [[part.strip() for part in line.split("=", 1)] for line in self.strings(name)]
        if any(len(entry) != 2 for entry in entries):
            raise ValueError(f"<{name}> should hold pairs of a name and a value")
        return {entry[0]: entry[1] for entry in entries}

    def block(self, name: str) -> "Block | None":
        if (element := self._find(name)) is None or not len(element):
            return None
        self._inner.append((name, block := Block(element)))
        return block

    def blocks(self, name: str) -> "list[Block]":
        element = self._find(name)
        blocks = [] if element is None else [Block(child) for child in element]
        self._inner += [(name, block) for block in blocks]
        return blocks

    def ignore(self, *names: str) -> None:
        self._read.update(names)

    def unread(self) -> Iterator[str]:
        """The names of settings that are set and were never asked for. Not their values, which may be secret."""
        for child in self._element:
            if child.tag not in self._read and (len(child) or (child.text or "").strip() not in _UNSET):
                yield child.tag
        for name, block in self._inner:
            yield from (f"{name}/{inner}" for inner in block.unread())


def read_jobs(file: Path) -> list[ElementTree.Element]:
    """The file's job elements; none if it is not an export."""
    with file.open("rb") as stream:
        if f"<{CLASS_PREFIX}".encode() not in stream.read(_SNIFFED_BYTES).replace(b"\0", b""):
            return []
    try:
        root = ElementTree.parse(file, ElementTree.XMLParser(target=_NoDoctype())).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise JobError(f"{file} cannot be read as XML: {error}. Export the job again.") from None
    _resolve_references(root, file)
    return list(root) if root.tag == "list" else [root]


def _resolve_references(root: ElementTree.Element, file: Path) -> None:
    """What two configurations share, such as a pool, is written once and then as <x reference="../../y/x"/>."""
    parents = {child: parent for parent in root.iter() for child in parent}
    for element in [each for each in parents if "reference" in each.attrib]:
        target: ElementTree.Element | None = element
        for step in element.attrib["reference"].split("/"):
            tag, _, place = step.rstrip("]").partition("[")
            if target is None or step == "..":
                target = None if target is None else parents.get(target)
            else:
                namesakes = [child for child in target if child.tag == tag]
                target = next(iter(namesakes[int(place) - 1 if place.isdecimal() else 0 :]), None)
        if target is None:
            raise JobError(f"{file}: <{element.tag}> refers to something that the file does not hold.")
        element.text, element[:] = target.text, list(target)
        del element.attrib["reference"]
