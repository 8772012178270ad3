import gzip
import ssl
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.utils import formatdate
from urllib.parse import parse_qsl

import pytest
import tenacity
from pydantic import ValidationError

from pointsmith import JobError
from pointsmith.base.secrets import redact
from pointsmith.kit.http import Connection, HttpError
from pointsmith.kit.http.session import Request, Session
from tests.support.certificates import KEY_PASSWORD, make_certificates
from tests.support.http import Reply, in_turn, web_server
from tests.support.servers import free_port


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses between attempts, which are noted and not made."""
    noted = []
    monkeypatch.setattr(tenacity, "sleep_using_event", lambda event: noted.append)
    return noted


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return make_certificates(tmp_path_factory.mktemp("tls"))


def read(session, url, **request):
    with session.download(Request(url=url, home=url, **request)).body as body:
        return body.read()


def get(url, request=None, **connection):
    with closing(Session(Connection(**connection), max_size=10_000)) as session:
        return read(session, url, **request or {})


def oauth(web, **more):
    return {"type": "oauth2", "token_url": f"{web.url}/token", "client_id": "app", "client_secret": "s3cret:x"} | more


def token_issuer(**more):
    return in_turn(*({"access_token": f"issued-{number}"} | more for number in (1, 2, 3)))


@pytest.mark.parametrize(
    ("auth", "header"),
    [
        ({"type": "basic", "username": "jo", "password": "pä55"}, "Basic " + b64encode("jo:pä55".encode()).decode()),
        ({"type": "bearer", "token": "t0ken-from-a-file\n"}, "Bearer t0ken-from-a-file"),
    ],
)
def test_requests_are_signed_in(auth, header):
    with web_server({"/": lambda asked: asked.headers["Authorization"]}) as web:
        assert get(web.url, auth=auth).decode() == header


def test_an_oauth_token_is_shared_by_threads_and_renewed_once_when_it_is_refused():
    valid = ["Bearer issued-1"]
    routes = {"/token": token_issuer(), "/": lambda a: Reply("ok", 200 if a.headers["Authorization"] in valid else 401)}
    with web_server(routes) as web, ThreadPoolExecutor(6) as threads:
        with closing(Session(Connection(auth=oauth(web, scope="read"), max_connections=2))) as session:
            for valid[0] in ("Bearer issued-1", "Bearer issued-2"):
                assert set(threads.map(lambda _: read(session, web.url), range(12))) == {b"ok"}
        assert web.targets.count("/token") == 2
    assert dict(parse_qsl(web.asked[0].body.decode())) == {"grant_type": "client_credentials", "scope": "read"}
    assert web.asked[0].headers["Authorization"] == "Basic " + b64encode(b"app:s3cret%3Ax").decode()


def test_an_oauth_token_is_renewed_before_it_expires():
    routes = {"/token": token_issuer(expires_in="0.000001"), "/": lambda asked: asked.headers["Authorization"]}
    with web_server(routes) as web, closing(Session(Connection(auth=oauth(web, credentials_in="body")))) as session:
        assert [read(session, web.url), read(session, web.url)] == [b"Bearer issued-1", b"Bearer issued-2"]
    assert b"client_secret=s3cret%3Ax" in web.asked[0].body


def test_tokens_that_were_replaced_long_ago_are_not_collected():
    tokens = [f"passing-{number:02}" for number in range(22)]
    issuer = in_turn(*({"access_token": token, "expires_in": "0.000001"} for token in tokens))
    with web_server({"/token": issuer, "/": "ok"}) as web, closing(Session(Connection(auth=oauth(web)))) as session:
        for _ in tokens:
            read(session, web.url)
    assert list(map(redact, tokens)) == tokens[:2] + ["***"] * 20


@pytest.mark.parametrize(
    ("reply", "said"),
    [(Reply({"error": "invalid_client"}, 401), "invalid_client"), ("<html>", "no OAuth2 access_token")],
)
def test_a_failed_oauth_sign_in_names_the_token_url(reply, said):
    with web_server({"/token": reply}) as web, pytest.raises(HttpError, match=f"/token: .*{said}"):
        get(web.url, auth=oauth(web))


def test_tls_is_verified_unless_the_job_says_otherwise(certificates, waits):
    with web_server({"/": "ok"}, certificates.server_context()) as web:
        with pytest.raises(HttpError, match=r"not trusted.*tls\.ca_file"):
            get(web.url)
        assert get(web.url, tls={"ca_file": certificates.ca}) == get(web.url, tls={"verify": False}) == b"ok"
    assert not waits


def test_a_client_certificate_is_shown_and_its_key_may_be_encrypted(certificates):
    tls = {
        "ca_file": certificates.ca,
        "cert_file": certificates.client_cert,
        "key_file": certificates.locked_client_key,
    }
    with web_server({"/": "ok"}, certificates.server_context(ssl.CERT_REQUIRED)) as web:
        assert get(web.url, tls=tls | {"key_password": KEY_PASSWORD}) == b"ok"
        with pytest.raises(JobError, match="key_password"):
            get(web.url, tls=tls)
        with pytest.raises(HttpError):
            get(web.url, tls={"ca_file": certificates.ca})


def test_no_credential_follows_a_redirect_to_another_origin(certificates):
    context = certificates.server_context(ssl.CERT_OPTIONAL)
    with web_server({"/": "moved"}, context) as other, web_server({}, context) as home:
        home.routes["/"] = Reply(status=302, headers={"Location": "/next", "Set-Cookie": "session=abc"})
        home.routes["/next"] = Reply(status=307, headers={"Location": other.url})
        tls = {"ca_file": certificates.ca, "cert_file": certificates.client_cert, "key_file": certificates.client_key}
        auth = {"type": "bearer", "token": "t0ken"}
        assert get(home.url, {"headers": {"X-Own": "1"}}, auth=auth, tls=tls, headers={"X-Pool": "1"}) == b"moved"
    credentials = {"Authorization", "Cookie", "X-Own", "X-Pool"}
    assert credentials <= set(home.asked[1].headers) and home.asked[1].client_certificate
    assert not credentials & set(other.asked[0].headers) and not other.asked[0].client_certificate


def test_a_payload_is_not_sent_to_another_origin():
    with (
        web_server({"/": "ok"}) as other,
        web_server({"/": Reply(status=307, headers={"Location": other.url})}) as home,
    ):
        with pytest.raises(HttpError, match="another host"):
            get(home.url, {"method": "POST", "body": b"password=1"})
        assert not other.asked
        home.routes["/"].status = 303
        assert get(home.url, {"method": "POST", "body": b"password=1"}) == b"ok"
    assert (other.asked[0].method, other.asked[0].body) == ("GET", b"")


def test_retries_back_off_and_obey_retry_after(waits):
    later = formatdate(time.time() + 200, usegmt=True)
    busy = [Reply(status=503), Reply(status=429, headers={"Retry-After": 7}), Reply(b"", 502, {"Retry-After": later})]
    with web_server({"/": in_turn(*busy, "ok")}) as web:
        assert get(web.url) == b"ok"
    assert waits[0] < 1 and waits[1] == 7 and 100 < waits[2] <= 200


def test_nothing_of_a_cut_off_attempt_is_kept():
    with web_server({"/": in_turn(Reply("abcdef", cut_at=3), "abcdef")}) as web:
        assert get(web.url) == b"abcdef"


@pytest.mark.parametrize(
    ("reply", "said", "attempts"),
    [
        (Reply("<html><title>Bad\n gateway</title>", 502), r"502 Bad Gateway \(Bad gateway\)", 4),
        (Reply({"error": "no such pump"}, 404), "404 Not Found.*no such pump", 1),
        (Reply(status=429, headers={"Retry-After": 3600}), "wait of 3600 s", 1),
        (Reply("[1, 2, 3]", cut_at=4), "cut off.*received 4 bytes, expected 9", 4),
        (Reply("plain", headers={"Content-Encoding": "gzip"}), "Content-Encoding", 1),
        (Reply(gzip.compress(b" " * 20_000), headers={"Content-Encoding": "gzip"}), "over the limit of 10,000", 1),
        (Reply(status=302, headers={"Location": "/data"}), "more than 10 times", 11),
    ],
)
def test_an_error_names_the_url_and_the_cause(reply, said, attempts):
    with web_server({"/data": reply}) as web, pytest.raises(HttpError, match=f"^{web.url}/data: .*{said}"):
        get(f"{web.url}/data")
    assert len(web.asked) == attempts


def test_a_server_that_is_down_or_silent_is_a_transient_error():
    with pytest.raises(HttpError, match="cannot connect") as down:
        get(f"http://127.0.0.1:{free_port()}")
    with web_server({"/": lambda asked: time.sleep(2)}) as web, pytest.raises(HttpError, match="`timeout`") as silent:
        get(web.url, timeout="20ms")
    assert down.value.transient and silent.value.transient


def test_errors_hide_credentials_even_when_the_server_echoes_them():
    with web_server({"/": lambda a: Reply(f"{a.headers['X-Api-Key']} {a.headers['Authorization']}", 403)}) as web:
        url = web.url.replace("//", "//jo:url-password@") + "/?access_token=query-token"
        with pytest.raises(HttpError) as error:
            get(url, headers={"X-Api-Key": "header-key"}, auth={"type": "basic", "username": "a", "password": "b"})
    assert str(error.value).count("***") == 4


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"auth": {"type": "basic", "username": "jo"}}, "needs password"),
        ({"auth": {"type": "bearer", "token": "t", "scope": "x"}}, "does not use scope"),
        ({"headers": {"X-Site": "a\r\nX-More: b"}}, "line break"),
        ({"tls": {"ca_file": "missing.pem"}}, "there is no file"),
    ],
)
def test_wrong_settings_say_why(settings, said):
    with pytest.raises(ValidationError, match=said):
        Connection(**settings)
