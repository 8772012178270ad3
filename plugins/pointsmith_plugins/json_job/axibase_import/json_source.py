"""Converts the download settings of a JSON configuration."""

from typing import Any

from pointsmith_plugins.json_job.axibase_import.export import ENV, Block
from pointsmith_plugins.json_job.axibase_import.imported_job import ImportedJob, given


def json_source(configuration: Block, imported: ImportedJob, *, maps_items: bool) -> dict[str, Any]:
    """`maps_items` is whether the conversion settings use ${ITEM}."""
    path, protocol = configuration.text("path"), configuration.choice("protocol")
    pool = configuration.block("connectionPoolConfig")
    if not (path or pool):
        raise ValueError("it has no <path>")
    unchanged = configuration.flag("ignoreDuplicates")
    source: dict[str, Any]
    if protocol == "FILE" or not (protocol or pool or path.startswith(("http:", "https:", "${"))):
        source = {"type": "file", "path": path.removeprefix("file://")}
        source |= given(delete=configuration.flag("deleteFileOnUpload"))
        configuration.ignore("payloadMethod", "httpHeaders")
        if not unchanged:
            source["ignore_unchanged"] = False
    else:
        source = {
            "type": "http",
            "url": imported.without_inline_secrets(path, "URL") or "/",
            **_request(configuration, imported),
        }
        source |= given(pool=pool and _pool(pool, imported), ignore_unchanged=unchanged)
    if items := configuration.block("entitySet"):
        source["item_list"] = _item_list(items, imported)
        in_request = "${ITEM" in str([source.get(name) for name in ("path", "url", "payload", "headers")])
        if not (in_request or (maps_items and source["type"] == "http")):
            imported.notes.append(
                f"The item list {items.text('name')!r} was left out, as no request uses ${{ITEM}}."
                + (" A file is read once, so replace ${ITEM} in `mappings`." if maps_items else "")
            )
            del source["item_list"]
    return source | _framing(configuration, imported)


def _request(configuration: Block, imported: ImportedJob) -> dict[str, Any]:
    payload, script = configuration.text("payload"), configuration.text("driverScript")
    request = given(headers=imported.without_secrets(configuration.pairs("httpHeaders"), "header"))
    if configuration.choice("payloadMethod") == "POST":
        request = {"method": "POST", **given(payload=imported.without_inline_secrets(payload, "payload")), **request}
    if configuration.flag("enableWebDriver"):
        imported.files |= given(**{"driver-script.java": script})
        kept = " It is kept as driver-script.java." if script else ""
        imported.notes.append(
            f"The web driver's Selenium Java script cannot run here.{kept} Write it as `driver` steps."
        )
    else:
        configuration.ignore("driverTimeout", "driverFileEncoding")
    return request


def _pool(pool: Block, imported: ImportedJob) -> dict[str, Any]:
    pool.ignore("name")
    port = pool.number("port")
    base_url = f"{pool.lower('protocol') or 'http'}://{pool.text('server')}" + (f":{port}" if port else "")
    settings = given(
        base_url=base_url,
        max_connections=pool.number("maxTotal", most=256),
        connect_timeout=pool.number("connectionTimeout"),
        timeout=pool.number("soTimeout"),
        headers=imported.without_secrets(pool.pairs("headers"), "header"),
    )
    scheme, user, password = pool.text("authType"), pool.text("userName"), pool.text("password")
    if scheme == "BASIC":
        password = password if password.startswith(ENV) else imported.secret("password")
        settings["auth"] = {"type": "basic", "username": user, "password": password}
    elif scheme not in ("", "NONE"):
        imported.notes.append(f"The pool's {scheme} sign-in was left out. `auth` takes basic, bearer or oauth2.")
    if pool.flag("sslSkip"):
        settings["tls"] = {"verify": False}
        imported.notes.append("As in the export, the server's certificate is not checked. Better: set `tls.ca_file`.")
    return settings


def _item_list(items: Block, imported: ImportedJob) -> dict[str, Any]:
    kind, name, entries = items.text("type") or "TEXT", items.text("name"), items.strings("entities")
    is_json, json_path, separator = (
        items.text("contentFormat") == "JSON",
        items.text("jsonPath"),
        items.text("separator"),
    )
    setting = {"FILE": "file", "URL": "url", "SCRIPT": "command"}.get(kind)
    settings: dict[str, Any]
    if kind == "TEXT":
        settings = {"items": entries}
    elif setting and len(entries) == 1:
        place = imported.without_inline_secrets(entries[0], "item list URL") if kind == "URL" else entries[0]
        settings = {setting: place, **given(json_path=is_json and (json_path or "$"))}
        if kind == "SCRIPT":
            imported.notes.append(
                "The item list runs a program from the export. Read `command` before you run the job."
            )
    else:
        imported.notes.append(f"The item list {name!r}, of type {kind}, is empty for now. Fill in `item_list`.")
        imported.files |= given(**{"item-list.txt": "\n".join(entries)})
        return {"items": []}
    if len(separator) > 1:
        imported.notes.append(f"The item list's separator, {separator!r}, is now a comma: it has to be one character.")
    own_separator = is_json and len(separator) == 1 and separator
    return settings | given(separator=own_separator, discard_duplicates=items.flag("discardDuplicates"))


def _framing(configuration: Block, imported: ImportedJob) -> dict[str, Any]:
    if configuration.flag("streamEnabled"):
        imported.notes.append(
            "The document is read whole. To stream it, point `each` at its array and set json_path to $."
        )
    if (layout := configuration.text("format")) == "JSON_LINES":
        return {"format": "lines", "as_array": True}
    if layout not in ("", "JSON"):
        imported.notes.append(f"The format {layout} is read as plain JSON. Check the mappings against a sample.")
    return {"format": "document"}
