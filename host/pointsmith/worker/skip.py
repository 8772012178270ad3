from typing import TYPE_CHECKING

from pointsmith.api.message import Message
from pointsmith.api.processor import Processor
from pointsmith.api.settings import Settings

if TYPE_CHECKING:
    from pointsmith.records.output import Output


class SkipProcessor(Processor[Settings]):
    """Takes messages that a job expects and does not want, so that they are counted and not rejected."""

    decode = "bytes"

    def process(self, message: Message, output: "Output") -> None:
        output.skip("messages taken by a skip block")
