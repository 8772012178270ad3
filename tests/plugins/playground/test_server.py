import http.client
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.project import Project
from tests.support.servers import free_port, library

SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
}


class Served:
    def __init__(self, project, *options):
        library("nicegui")
        self.project, self.process = project, project.spawn("playground", "--no-open", *options)
        self.url = urlsplit(self.process.stdout.readline().strip())
        self.token = parse_qs(self.url.query)["token"][0]
        self.viewers_token = re.search(r"token=(\w+)", self.process.stderr.readline())[1]
        self.origin = f"http://{self.url.netloc}"

    def get(self, path, **headers):
        """Always from the playground's own port, whatever the headers say."""
        connection = http.client.HTTPConnection(self.url.hostname, self.url.port, timeout=90)
        try:
            connection.request("GET", path, headers=headers)
            answer = connection.getresponse()
            answer.text = answer.read().decode()
            return answer
        finally:
            connection.close()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("playground"))
    yield Served(project)
    project.stop_processes()


def test_the_printed_url_gives_a_page_that_may_load_nothing_from_elsewhere(served):
    page = served.get(f"/?{served.url.query}")
    assert page.status == 200
    assert page.headers["content-security-policy"].startswith("default-src 'self'")
    loaded = re.findall(r"""(?:src=|href=|url\()"([^"]+)""", page.text)
    assert len(loaded) > 5 and all(each.startswith((f"/{served.token}/", "data:")) for each in loaded)
    assert list(served.project.folder.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_it_listens_on_loopback_only(served):
    rows = [line.split() for name in Path("/proc/net").glob("tcp*") for line in name.read_text().splitlines()]
    port = f":{served.url.port:04X}"
    assert [row[1] for row in rows if row[1].endswith(port) and row[3] == "0A"] == [f"0100007F{port}"]


def test_everything_needs_the_token(served):
    script = re.search(rf'src="/{served.token}(/[^"]+)', served.get(f"/?{served.url.query}").text)[1]
    assert served.get(f"/{served.token}{script}").status == 200
    for path in "/", "/?token=", f"/?token={served.token[:-1]}", "/?token=%C3%A9", script, f"/{served.token[:-1]}/":
        refused = served.get(path)
        assert refused.status == 403 and served.token not in refused.text


def test_a_viewers_page_is_built_without_the_owners_token_or_controls(served):
    token = served.viewers_token
    owners = served.get(f"/?{served.url.query}").text
    for path in f"/?token={token}&view=editor&tab=sql", f"/{token}/", f"/{token}/?token={served.token}x":
        page = served.get(path)
        assert page.status == 200 and served.token not in page.text and str(served.project.folder) not in page.text
        for control in "Save", "Run now", "Pause", "Resume", "Replay all", "Dismiss all", "SQL", "View-only link":
            assert f'"aria-label":"{control}"' in owners and f'"aria-label":"{control}"' not in page.text
    assert served.get(f"/{token}{SOCKET}", Origin=served.origin, **UPGRADE).status == 101
    assert served.get(f"/{token}{SOCKET}", Origin="http://other.invalid", **UPGRADE).status == 403


def test_host_and_origin_are_checked_on_http(served):
    path, port = f"/?{served.url.query}", served.url.port
    assert served.get(path, Host=f"localhost:{port}").status == 200
    assert served.get(path, Origin=served.origin).status == 200
    for host in f"rebound.invalid:{port}", f"127.0.0.1.invalid:{port}", "127.0.0.1":
        assert served.get(path, Host=host).status == 403
    for origin in "http://other.invalid", "null", f"http://127.0.0.1:{port + 1}":
        assert served.get(path, Origin=origin).status == 403


def test_token_host_and_origin_are_checked_on_the_websocket(served):
    path, other = f"/{served.token}{SOCKET}", f"rebound.invalid:{served.url.port}"
    assert served.get(path, Origin=served.origin, **UPGRADE).status == 101
    assert served.get(SOCKET, Origin=served.origin, **UPGRADE).status == 403
    assert served.get(path, **UPGRADE).status == 403
    assert served.get(path, Origin="http://other.invalid", **UPGRADE).status == 403
    assert served.get(path, Origin=f"http://{other}", Host=other, **UPGRADE).status == 403


def test_a_missing_folder_or_a_taken_port_is_explained(project, served):
    assert "There is no folder nowhere" in project.cli("playground", "nowhere", status=2).stderr
    assert "Choose another --port" in project.cli("playground", "--port", served.url.port, status=1).stderr


@pytest.mark.slow
def test_it_takes_the_given_port_with_a_new_token_and_ends_on_ctrl_c(project, served):
    port = free_port()
    again = Served(project, "--port", port)
    assert again.url.netloc == f"127.0.0.1:{port}" and again.token != served.token
    again.process.send_signal(signal.SIGINT)
    rest, errors = again.process.communicate(timeout=60)
    assert (again.process.returncode, rest) == (0, "") and "Traceback" not in errors


@pytest.mark.slow
def test_without_the_extra_it_says_how_to_install_it():
    code = "import sys; sys.modules['nicegui'] = None; from pointsmith.cli.main import main; main()"
    result = subprocess.run([sys.executable, "-c", code, "playground"], capture_output=True, text=True)
    assert result.returncode == 2 and "'playground' extra" in result.stderr
