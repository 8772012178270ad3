"""The base of every block of settings, the host's and a plugin's."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A block of a job file, as a pydantic model. Declare passwords and tokens as `SecretStr`: they never show."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
    )
