"""A pane of files: a tab and an editor for each."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from pointsmith_plugins.playground.editing.editor import Editor
from pointsmith_plugins.playground.model.files import OpenFile
from pointsmith_plugins.playground.model.preview import Problem, without_place
from pointsmith_plugins.playground.widgets import box, tab, text

_LANGUAGES = {".py": "Python", ".yaml": "YAML", ".yml": "YAML"}


class FilePane:
    def __init__(self, name: str, on_edit: Callable[[], None]) -> None:
        self.current: OpenFile | None = None
        self._on_edit = on_edit
        self.editors: dict[OpenFile, Editor] = {}
        self._frames: dict[OpenFile, ui.element] = {}
        self._files: list[OpenFile] = []
        self._faulty: set[OpenFile | None] = set()
        self._drawn: object = None
        with box(f"pane {name.lower()}-pane"):
            with box("pane-head"):
                self.title = text(name, "pane-title")
                self._tabs = box("tabs")
                self.actions = box("actions")
            self._body = box("pane-body")

    def show(self, files: list[OpenFile]) -> None:
        """Brings the editors in line with these files, and with their texts."""
        for file in self.editors.keys() - set(files):
            del self.editors[file]
            self._frames.pop(file).delete()
        for file in files:
            if file not in self.editors:
                with self._body, box("fill") as self._frames[file]:
                    language = _LANGUAGES.get(file.path.suffix, "JSON")
                    self.editors[file] = Editor(file.text, language, partial(self._edited, file))
            self.editors[file].value = file.text
        self._files = files
        self.select(self.current if self.current in files else next(iter(files), None))

    def select(self, file: OpenFile | None) -> None:
        self.current = file
        for each, frame in self._frames.items():
            frame.set_visibility(each is file)
        self._draw_tabs()

    def reveal(self, file: OpenFile, line: int) -> None:
        if file in self.editors:
            self.select(file)
            self.editors[file].reveal_line(max(min(line, file.text.count("\n") + 1), 1))

    def insert(self, file: OpenFile, snippet: str, *, over_setting: str = "") -> None:
        self.select(file)
        self.editors[file].insert(snippet, over_setting=over_setting)

    def mark(self, problems: list[Problem]) -> None:
        for file, editor in self.editors.items():
            own = (problem for problem in problems if problem.file is file and problem.line)
            editor.show_faults({problem.line: without_place(problem.text) for problem in own}, [])
        self._faulty = {problem.file for problem in problems}
        self._draw_tabs()

    def _edited(self, file: OpenFile, content: str) -> None:
        if content != file.text:
            file.text = content
            self._draw_tabs()
            self._on_edit()

    def _draw_tabs(self) -> None:
        states = [(file, file is self.current, file.edited, file in self._faulty) for file in self._files]
        if states != self._drawn:
            self._drawn = states
            with self._tabs.clear():
                for file, active, edited, faulty in states:
                    made = tab(file.path.name, partial(self.select, file), active=active)
                    made.classes("file-tab" + " edited" * edited + " faulty" * faulty)
