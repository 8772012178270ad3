"""Serves the page on loopback, behind the guard."""

import secrets
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from nicegui import app, ui
from typer import echo

from pointsmith import PointsmithError
from pointsmith.library import preload_workers
from pointsmith_plugins.playground.guard import Guard
from pointsmith_plugins.playground.model.files import ProjectFolder
from pointsmith_plugins.playground.model.store import ProjectStore
from pointsmith_plugins.playground.page import STATIC, Page

_LOOPBACK = "127.0.0.1"
_KEEP_PAGE_SECONDS = 3600
"""A page that has lost its connection, as on a sleeping laptop, keeps its unsaved texts this long."""


def serve(path: Path, store_path: Path | None, port: int, *, open_browser: bool) -> None:
    folder, token = ProjectFolder(path), secrets.token_hex(24)
    store = ProjectStore(folder, store_path)
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise PointsmithError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from error
    port = listener.getsockname()[1]
    url = f"http://{_LOOPBACK}:{port}/?token={token}"

    @ui.page("/", response_timeout=60)
    async def page(job: str = "") -> None:
        await Page(folder, store).start(job)

    @app.on_startup
    def announce() -> None:
        preload_workers()
        echo(url)
        echo(f"The playground is working in {folder.path}. Ctrl-C stops it.", err=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    outer = FastAPI(openapi_url=None)
    ui.run_with(
        outer,
        mount_path=f"/{token}",
        title="Pointsmith playground",
        favicon=(STATIC / "logo.svg").read_text(),
        dark=None,
        language="en-US",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=_KEEP_PAGE_SECONDS,
        gzip_middleware_factory=None,
        show_welcome_message=False,
    )
    config = uvicorn.Config(Guard(outer, token, port), log_level="warning", timeout_graceful_shutdown=2)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
