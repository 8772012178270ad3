"""How a job's source would bring its samples. The source is not built, so its secrets need not be set."""

from typing import Any

from pointsmith.api.settings import Settings
from pointsmith.api.source import Source
from pointsmith.reading.framing import Framing, Packing
from pointsmith.reading.settings_file import Document
from pointsmith.registry.loading import registry


class SampleSource:
    def __init__(self, document: Document) -> None:
        values = document.values.get("source")
        self._document, self._values = document, values if isinstance(values, dict) else {}

    @property
    def source_class(self) -> type[Source[Any]]:
        """Imported only when the answer depends on it, since that slows `try`. Its plugin may be missing."""
        name = self._values.get("type")
        found: type[Source[Any]] = registry().get("sources", name) if name in registry().names("sources") else Source
        return found

    @property
    def framing(self) -> Framing:
        """A source has samples cut and unpacked as its own input is if its settings extend `Framing` or `Packing`."""
        names = self._values.keys() & Framing.model_fields.keys()
        if names:
            model = next(
                each for each in (Framing, Packing, Settings) if issubclass(self.source_class.settings_model, each)
            )
            names &= model.model_fields.keys()
        return self._document.validate(Framing, {name: self._values[name] for name in sorted(names)}, ("source",))

    @property
    def topic(self) -> str:
        topic = self._values.get("topic")
        return topic if isinstance(topic, str) and not set(topic) & set("+#*^$") else ""

    @property
    def whole_messages(self) -> bool:
        return self.source_class.whole_messages

    def why_skipped(self, *, retained: bool, empty: bool) -> str | None:
        return (
            self.source_class.skips_sample(self._setting, retained=retained, empty=empty) if retained or empty else None
        )

    def _setting(self, name: str) -> Any:
        return self._document.filled(self._values.get(name), ("source", name))
