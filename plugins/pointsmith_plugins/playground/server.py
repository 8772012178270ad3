"""Serves the page on loopback, behind the guard."""

import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request
from nicegui import app, ui
from typer import echo

from pointsmith import PointsmithError
from pointsmith.library import preload_workers
from pointsmith_plugins.playground.console.overview import Overview
from pointsmith_plugins.playground.guard import MAY_CHANGE, Guard, Tokens
from pointsmith_plugins.playground.model.files import ProjectFolder
from pointsmith_plugins.playground.model.store import ProjectStore
from pointsmith_plugins.playground.page import STATIC, OwnersPage, Page
from pointsmith_plugins.playground.place import Place

_LOOPBACK = "127.0.0.1"
_KEEP_PAGE_SECONDS = 3600
"""A page that has lost its connection, as on a sleeping laptop, keeps its unsaved texts this long."""


def serve(path: Path, store_path: Path | None, port: int, *, open_browser: bool) -> None:
    folder, tokens = ProjectFolder(path), Tokens()
    overview = Overview(folder, ProjectStore(folder, store_path))
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise PointsmithError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    port = listener.getsockname()[1]
    url = f"http://{_LOOPBACK}:{port}/?token="

    @ui.page("/", response_timeout=60)
    async def page(request: Request) -> None:
        built = OwnersPage(overview, tokens.viewer) if request.scope[MAY_CHANGE] else Page(overview)
        await built.start(Place.from_query(request.url.query))

    @app.on_startup
    def announce() -> None:
        preload_workers()
        echo(url + tokens.owner)
        echo(f"To let someone only look: {url}{tokens.viewer}", err=True)
        echo(f"The playground is working in {folder.path}. Ctrl-C stops it.", err=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[url + tokens.owner], daemon=True).start()

    outer = FastAPI(openapi_url=None)
    ui.run_with(
        outer,
        title="Pointsmith",
        favicon=(STATIC / "logo.svg").read_text(),
        dark=None,
        language="en-US",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=_KEEP_PAGE_SECONDS,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    config = uvicorn.Config(Guard(outer, tokens, port), log_level="warning", timeout_graceful_shutdown=2)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
