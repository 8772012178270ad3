"""The settings of `type: http`."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, model_validator

from pointsmith import Duration, Settings
from pointsmith.kit import TimeWriter
from pointsmith.kit.http import Connection
from pointsmith.kit.items import ItemList
from pointsmith.kit.placeholders import Placeholders, Template
from pointsmith.reading.framing import Framing, Pointer
from pointsmith_plugins.json_job.http.driver.script import Driver
from pointsmith_plugins.json_job.http.pools import PoolOrName

PLACEHOLDERS = ("ITEM", "TIME", "DATE_ITEM")


def templates_in(value: Any) -> Any:
    """A JSON value, with each of its strings and keys parsed as a template."""
    if isinstance(value, dict):
        return {templates_in(key): templates_in(part) for key, part in value.items()}
    if isinstance(value, list):
        return [templates_in(part) for part in value]
    return Template(value, PLACEHOLDERS) if isinstance(value, str) else value


def _time_pattern(text: str) -> str:
    TimeWriter(text)
    return text


class Paging(Settings):
    """How to get from one page to the next."""

    type: Literal["link", "cursor", "page", "offset"] = Field(
        description="By next-page address, cursor, page number or offset."
    )
    next: Pointer | None = Field(None, description="Where a response has the cursor, or the link if no header does.")
    param: str | None = Field(
        None, description="The query parameter for the cursor, number or offset, or a payload's /pointer."
    )
    first: int | None = Field(None, description="The first page's number or offset. Default: page 1, offset 0.")
    limit: int | None = Field(None, ge=1, description="How many results to ask for in a page. Default: none is sent.")
    limit_param: str = Field("limit", description="The query parameter for `limit`, or a payload's /pointer.")
    until_empty: Pointer | None = Field(
        None, description="The array that is empty after the last page. Default: `each`."
    )
    max_pages: int = Field(1000, ge=1, description="The most pages in one run. The next run goes on from there.")

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        if self.type == "cursor" and self.next is None:
            raise ValueError("paging by cursor needs `next`, such as /meta/next_cursor")
        unused = {"link": {"param", "first"}, "cursor": {"first"}, "page": {"next"}, "offset": {"next"}}[self.type]
        if stray := sorted(self.model_fields_set & unused):
            raise ValueError(f"paging by {self.type} does not use {', '.join(stray)}")
        if self.limit is None and "limit_param" in self.model_fields_set:
            raise ValueError("`limit_param` needs `limit`")
        return self

    @property
    def parameter(self) -> str:
        return self.param or self.type

    @property
    def counts(self) -> bool:
        """Whether the client works out the next page, so that only an empty one shows the end."""
        return self.type in ("page", "offset")

    @property
    def start(self) -> int | None:
        return {"page": 1, "offset": 0}.get(self.type) if self.first is None else self.first


class Since(Settings):
    """A value that one run hands to the next, so that it asks only for what is new."""

    param: str = Field("since", description="The query parameter that carries it, or a payload's /pointer.")
    first: int | str | None = Field(None, description="The value for the first run. Default: none is sent.")
    field: Pointer | None = Field(None, description="Where responses hold it. Default: the time when the run started.")
    time_format: Annotated[str, AfterValidator(_time_pattern)] = Field(
        "yyyy-MM-dd'T'HH:mm:ssXXX", description="Without `field`: how the time is written."
    )
    overlap: Duration = Field(0, description="Without `field`: how far to go back, for late data and wrong clocks.")

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.field is not None and (stray := sorted(self.model_fields_set & {"time_format", "overlap"})):
            raise ValueError(f"with `field` the value is sent as it came, so {', '.join(stray)} is not used")
        return self


class HttpSettings(Framing, Connection):
    """Downloads JSON. The connection's settings override those of the pool."""

    template_settings: ClassVar = ("headers", "payload")

    url: Annotated[Template, Placeholders(*PLACEHOLDERS)] = Field(description="The address; relative with a `pool`.")
    method: Annotated[Literal["GET", "POST"] | None, BeforeValidator(lambda name: name and str(name).upper())] = Field(
        None, description="Default: POST with a payload, and else GET."
    )
    payload: str | dict[str, Any] | list[Any] | None = Field(None, description="The body: text, or YAML sent as JSON.")
    pool: PoolOrName | None = Field(None, description="A pool's name in pools.yaml, or its settings.")
    item_list: ItemList | None = Field(None, description="A request is made for each item, as ${ITEM}.")
    paging: Paging | None = Field(None, description="Follows a listing over its pages.")
    since: Since | None = Field(None, description="Asks only for what is new since the last run.")
    ignore_unchanged: bool = Field(False, description="Skips a response that is the same as in the last run.")
    retries: int = Field(3, ge=0, description="How often a request is repeated after 429, 5xx or a network fault.")
    max_size: ByteSize = Field(ByteSize(8 * 2**30), description="The largest response, once decompressed.")
    driver: Driver | None = Field(None, description="Downloads the file with a browser, which starts at `url`.")

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.method == "GET" and self.payload is not None:
            raise ValueError("a payload needs `method: POST`")
        params = [self.paging.parameter, self.paging.limit_param] if self.paging else []
        for param in params + ([self.since.param] if self.since else []):
            if param.startswith("/") and not isinstance(self.payload, dict):
                raise ValueError(f"`param: {param}` is a place in the payload, so write `payload` as a mapping")
        plain = {"method", "payload", "paging", "since"}
        if self.driver and (stray := sorted(self.model_fields_set & plain)):
            raise ValueError(f"with a `driver` the browser makes the requests, so it cannot have {', '.join(stray)}")
        return self
