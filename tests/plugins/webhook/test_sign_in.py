import hmac
import shutil
import ssl
from base64 import b64encode

import pytest
from pydantic import ValidationError

from pointsmith_plugins.webhook.settings import WebhookSettings
from tests.support.certificates import make_certificates

SECRET = "s3cret/word"


def basic(text):
    return {"Authorization": f"Basic {b64encode(text.encode()).decode()}"}


def test_a_token_goes_where_the_job_says(listen):
    ways = [("/", {"Authorization": f"bearer {SECRET}"}), ("/", {"X-Hook": SECRET}), ("/?t=s3cret%2Fword", {})]
    wrong = [("/", {}), ("/?t=s3cret", {"Authorization": f"Bearer {SECRET}x", "X-Hook": "s3crét/word"})]
    for right, settings in zip(ways, [{}, {"token_header": "X-Hook"}, {"token_query": "t"}], strict=True):
        hook = listen(token=SECRET, **settings)
        for way in ways + wrong:
            assert hook.post(way[0], b"{}", way[1]).status == (202 if way == right else 401)
        [batch] = hook.batches
        assert (batch.headers, batch.params) == ([{}], {})
        hook.until_said("refused with 401: the token is missing or wrong")
        assert sum("401" in notice for notice in hook.notices) == 1


def test_basic_asks_for_the_password(listen):
    hook = listen(basic={"username": "gateway", "password": "pä:ss"})
    assert hook.post().headers["WWW-Authenticate"].startswith("Basic ")
    users = "gateway:pä:ss", "gateway:pä", "other:pä:ss"
    assert [hook.post("/", b"{}", basic(user)).status for user in users] == [202, 401, 401]


def test_a_signature_is_over_the_body_in_any_usual_spelling(listen):
    hook, body = listen(hmac={"header": "X-Check", "secret": SECRET}), b'{"a": 1}'
    digest = hmac.digest(SECRET.encode(), body, "sha256")
    for signature in digest.hex(), digest.hex().upper(), f"sha256={digest.hex()}", b64encode(digest).decode():
        assert hook.post("/", body, {"X-Check": signature}).status == 202
        assert hook.post("/", body + b" ", {"X-Check": signature}).status == 401
    assert [hook.post("/", body, headers).status for headers in ({}, {"X-Check": ""})] == [401, 401]
    assert [batch.headers for batch in hook.batches] == [[{}]] * 4


def test_other_credentials_and_copies_of_ours_are_left_out(listen):
    hook = listen(token=SECRET)
    others = "Cookie", "X-Downlink-Apikey", "Proxy-Authorization", "X-Hub-Signature-256", "X-Original-URI"
    headers = dict.fromkeys(others, "theirs") | {"Authorization": f"Bearer {SECRET}", "X-Copy": f"a {SECRET}"}
    hook.post("/?event=up&api_key=a&code=b&copy=s3cret%2Fword&s3cret%2Fword", b"{}", headers | {"X-Site": "n\xff"})
    [batch] = hook.batches
    assert (batch.headers, batch.params) == ([{"x-site": "n\\udcff"}], {"event": "up"})


def test_a_web_page_cannot_post_to_a_job_with_no_sign_in(listen):
    assert listen().post("/", b"{}", {"Origin": "http://localhost"}).status == 403


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"host": "0.0.0.0"}, "needs a sign-in"),
        ({"host": "::"}, "needs a sign-in"),
        ({"host": ""}, "not an IP address"),
        ({"token": ""}, "at least 1"),
        ({"token_header": "X-Hook"}, "need `token`"),
        ({"token": "a", "basic": {"username": "a", "password": "b"}}, "both use the Authorization header"),
        ({"path": "/uplink/#"}, "write the path alone"),
    ],
)
def test_unsound_settings_are_refused(settings, error):
    with pytest.raises(ValidationError, match=error):
        WebhookSettings.model_validate(settings)


def test_tls_takes_up_a_renewed_certificate_and_keeps_the_old_one_until_then(listen, tmp_path):
    old, new = make_certificates(tmp_path / "old"), make_certificates(tmp_path / "new")
    trusts_old, trusts_new = (ssl.create_default_context(cafile=each.ca) for each in (old, new))
    hook = listen(tls={"cert_file": old.server_cert, "key_file": old.server_key})
    with pytest.raises(OSError):
        hook.post()
    shutil.copy(new.server_cert, old.server_cert)
    hook.until_said("stays in use")
    assert hook.post(tls=trusts_old).status == 202
    shutil.copy(new.server_key, old.server_key)
    hook.until_said("Read the new certificate")
    assert hook.post(tls=trusts_new).status == 202
    assert "already" in hook.source.check()
