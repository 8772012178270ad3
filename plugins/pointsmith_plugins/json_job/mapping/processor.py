"""The `mapping` processor."""

from collections.abc import Sequence

from pointsmith import JobContext, JobError, Message, Output, Processor, Reject
from pointsmith.kit import shorten
from pointsmith.kit.items import load_items
from pointsmith_plugins.json_job.mapping.mapper import Mapper
from pointsmith_plugins.json_job.mapping.settings import MappingSettings


class MappingProcessor(Processor[MappingSettings]):
    def __init__(self, settings: MappingSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        self._lists: dict[str, Sequence[str]] = {}
        self._replacements = {} if isinstance(settings.replacement_table, str) else settings.replacement_table
        self._mappers = [Mapper(rules, job, self._lists, self._replacements) for rules in settings.mappings]
        self.files = [each.file for each in settings.item_lists.values() if each.file]
        for name, item_list in settings.item_lists.items():
            if item_list.query is not None:
                raise JobError(f"The item list {name!r} is a `query`, which only a source's item list can be.")
            if item_list.file and not item_list.file.is_file():
                raise JobError(f"The item list {name!r} has no file {item_list.file}.")
        self._read_lists(local=True)

    def prepare(self) -> None:
        self._read_lists(local=False)

    def _read_lists(self, *, local: bool) -> None:
        for name, item_list in self.settings.item_lists.items():
            if item_list.items is not None or item_list.file or not local:
                self._lists[name] = load_items(item_list, self.job).values
        if isinstance(table := self.settings.replacement_table, str):
            self._replacements.clear()
            for line in self._lists.get(table, ()):
                old, separator, new = line.partition("=")
                if not separator:
                    raise JobError(f"The replacement table {table!r} has a line that is not old=new: {line!r}.")
                self._replacements[old.strip()] = new.strip()

    def process(self, message: Message, output: Output) -> None:
        unmatched = []
        for mapper in self._mappers:
            if not mapper.apply(message, output):
                unmatched.append(mapper)
        if len(unmatched) < len(self._mappers):
            for mapper in unmatched:
                output.skip(f"messages in which the JSON Path {mapper.rules.json_path} finds no object")
            return
        if not self.settings.allow_empty:
            causes = "; ".join(mapper.why_not(message) for mapper in self._mappers)
            raise Reject(f"the JSON Path {causes}. {_outline(message.data)} Set allow_empty if that is normal.")
        output.skip("messages that no JSON Path matches")


def _outline(root: object) -> str:
    if isinstance(root, dict):
        return f"The message's keys are: {shorten(', '.join(root) or 'none', 120)}."
    return f"The message is {'an array' if isinstance(root, list) else 'a single value'}."
