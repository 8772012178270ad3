"""An authority with no keyUsage, as OpenSSL's own recipe makes it. Python refuses one by default from 3.13."""

import ssl
import subprocess
from contextlib import closing

import pytest

from pointsmith.kit.files import Access, FileError, Files
from pointsmith.kit.http import Connection, HttpError
from pointsmith.kit.http.session import Request, Session
from pointsmith.kit.tls import Tls
from tests.support.http import web_server
from tests.support.servers import library, program


@pytest.fixture
def web(tmp_path):
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for arguments in (
        f"{new} -extensions v3_ca -subj /CN=ca -keyout ca.key -out ca.pem",
        f"{new} -CA ca.pem -CAkey ca.key -subj /CN=server -keyout server.key -out server.pem "
        "-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run([program("openssl"), *arguments.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    with web_server(tls=context) as server:
        yield server


def test_a_connection_trusts_it_only_if_it_is_named(web, tmp_path):
    web.routes["/"], request = b"[1]", Request(url=web.url, home=web.url)
    tls = Tls.model_validate({"ca_file": "ca.pem"}, context={"folder": tmp_path})
    with closing(Session(Connection(tls=tls))) as session, session.download(request).body as body:
        assert body.read() == b"[1]"
    with closing(Session(Connection())) as session, pytest.raises(HttpError, match="not trusted"):
        session.download(request)


def test_webhdfs_trusts_it_only_if_it_is_named(web, tmp_path, monkeypatch):
    library("requests")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    web.routes["*"] = {"FileStatus": {"type": "FILE", "length": 3}}
    url, options = f"webhdfs://127.0.0.1:{web.server_port}/a", {"use_https": True}
    assert Files(Access(storage_options=options | {"session_verify": str(tmp_path / "ca.pem")})).stat(url).size == 3
    with pytest.raises(FileError, match="CERTIFICATE_VERIFY_FAILED"):
        Files(Access(storage_options=options)).stat(url)


def test_an_endpoint_for_cloud_storage_may_use_it(web, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    library("gcsfs")
    web.routes["*"] = {"kind": "storage#object", "bucket": "b", "name": "a", "size": 3}
    assert Files(Access(gcs={"anonymous": True, "endpoint": web.url})).stat("gs://b/a").size == 3
