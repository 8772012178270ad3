"""A new job's script, which follows the message until the user edits it."""

from typing import Any

from pointsmith.library.editing import Framing, draft_process
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.preview import Problem


class DraftedScript:
    def __init__(self, job: OpenJob) -> None:
        self._job, self._script = job, job.code[0]
        self._drafted = job.texts()
        self._is_placeholder = True
        self._seen = ""
        self._held_back = False

    @property
    def is_untouched(self) -> bool:
        """Whether the user has edited none of the job's files."""
        return self._job.texts() == self._drafted

    @property
    def is_behind(self) -> bool:
        """Whether it is still a draft, but that of an earlier message."""
        return self._held_back and self._is_draft

    @property
    def _is_draft(self) -> bool:
        return self._script.text == self._drafted[self._script.path]

    def follow(self, messages: Messages, framing: Framing, problems: list[Problem]) -> bool:
        """Call it with each trial's problems. True if the script has changed.

        A rejected message is an odd one, and its draft would silently lose what the others need, such as their time.
        """
        is_another, self._seen = messages.text != self._seen, messages.text
        if not (is_another and self._is_draft):
            return False
        decoded = messages.decoded(framing)
        is_rejected = any(problem.stage != "process" or not self._is_placeholder for problem in problems)
        self._held_back = is_rejected and bool(decoded)
        return not is_rejected and self.redraft(decoded)

    def redraft(self, decoded: list[Any]) -> bool:
        """True if the script has changed, or was held back."""
        if not decoded:
            return False
        before = self._script.text, self._held_back
        self._script.text = self._drafted[self._script.path] = draft_process(decoded).parser
        self._is_placeholder = self._held_back = False
        return before != (self._script.text, False)
