"""The settings of the decoder, which the processor passes on to it."""

from pydantic import Field

from pointsmith import Duration, Settings


class SparkplugSettings(Settings):
    rebirth: bool = Field(default=False, description="Asks a node for its births when one may have been missed.")
    rebirth_interval: Duration = Field(default=5, ge=1, description="The least time between two requests to one node.")
    host_id: str | None = Field(
        default=None, pattern=r"^[^/+#\x00]+$", description="Publishes this host's STATE, as a primary host does."
    )
    reorder_timeout: Duration = Field(default=2, description="How late a message may come, and still close a gap.")
    fixed_aliases: bool = Field(
        default=False, description="The nodes never give an alias to another metric, so aliases outlast a gap."
    )
