"""The same rules on real OpenSSH, MinIO and HDFS, and on an emulator of Google Cloud Storage."""

import gzip
import json
import os
from urllib.parse import parse_qs

import pytest

from tests.support.file_host import FileHost
from tests.support.filesystems import gcs, gcs_emulator, hadoop, hdfs, minio, s3, sftp, sshd  # noqa: F401
from tests.support.http import Reply, web_server


@pytest.fixture(params=["sftp", "s3", "gcs", pytest.param("hdfs", marks=pytest.mark.slow)])
def place(request):
    return request.getfixturevalue(request.param)


def host_for(place, tmp_path, path, **settings):
    return FileHost(tmp_path, path=f"{place.url}/{path}", **place.settings | settings)


def test_remote_files_are_found_read_once_resumed_and_read_again(place, tmp_path):
    place.write("in/a.jsonl", b"[1]\n")
    place.write("in/b #[1].json", b"[2]")
    place.write("in/sub/c.jsonl.gz", gzip.compress(b"[3]\n"))
    place.write("in/.hidden.json", b"[0]")
    host = host_for(place, tmp_path, "in", recursive=True)
    assert host.run() == ["[1]", "[2]", "[3]"] and host.batches[0].origin == f"{place.url}/in/a.jsonl"
    assert host.run() == [] and host.skipped["unchanged files"] == 3
    place.write("in/a.jsonl", b"[1]\n[4]\n")
    place.write("in/b #[1].json", b"[5]")
    assert host.run() == ["[4]", "[5]"]

    host.settings["path"] = [f"{place.url}/{path}" for path in ("*/**/*.gz", "none/*", "in/absent.json")]
    assert host.run(from_start=True) == ["[3]"]
    assert "no folder or bucket" in host.failures[0] and "no file or folder" in host.failures[1]


def test_a_remote_index_is_consumed_and_its_files_are_copied_and_deleted(place, tmp_path):
    large = b"".join(b'["%050d"]\n' % number for number in range(50_000))
    place.write("in/[ab].json", b"[1]")
    place.write("in/a.json", b"[0]")
    place.write("in/large.jsonl", large)
    place.write("in/index.json", json.dumps([{"file": "[ab].json"}, {"file": "large.jsonl"}]).encode())
    host = host_for(place, tmp_path, "in/index.json", file_is_index=True, delete=True, archive=f"{place.url}/old")
    assert host.run(most=1) == ["[1]"] and not host.failures
    assert json.loads(place.read("in/index.json")) == [{"file": "large.jsonl"}]
    assert host.run() == large.decode().split() and not host.failures
    left, *copies = place.names()
    assert left == "in/a.json" and [place.read(name) for name in copies] == [b"[1]", large]


def test_sftp_notices_a_rewrite_that_keeps_size_and_time(sftp, tmp_path):  # noqa: F811
    host = host_for(sftp, tmp_path, "*")
    for content in (b"[1]", b"[2]"):
        sftp.write("a.json", content)
        os.utime(f"{sftp.path}/a.json", (1, 1))
        assert host.run() == [content.decode()]


@pytest.mark.parametrize(
    ("change", "said"),
    [("unknown host", "is not in"), ("other host key", "posing as the server"), ("wrong key", "Cannot sign in")],
)
def test_sftp_refuses_a_server_or_user_that_is_not_known(sftp, sshd, tmp_path, change, said):  # noqa: F811
    (port, keys), settings, known = sshd, sftp.settings["sftp"], tmp_path / "known_hosts"
    if change == "wrong key":
        settings["key_file"] = str(keys / "stranger")
    else:
        other = f"[127.0.0.1]:{port} {(keys / 'stranger.pub').read_text()}"
        known.write_text("" if change == "unknown host" else other)
        settings["known_hosts"] = str(known)
    sftp.write("a.json", b"[1]")
    host = host_for(sftp, tmp_path, "*")
    assert host.run() == [] and said in host.failures[0]


def test_s3_without_keys_takes_the_credentials_of_its_surroundings(s3, tmp_path, monkeypatch):  # noqa: F811
    keys = s3.settings["s3"]
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys.pop("access_key"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys.pop("secret_key"))
    s3.write("a.json", b"[1]")
    assert host_for(s3, tmp_path, "").run() == ["[1]"]


@pytest.mark.parametrize("path", ["*.json", "a.json"])
def test_s3_with_a_wrong_key_is_an_error_and_not_an_empty_bucket(s3, tmp_path, path):  # noqa: F811
    s3.settings["s3"]["secret_key"] = "not-the-secret"
    s3.write("a.json", b"[1]")
    host = host_for(s3, tmp_path, path)
    assert host.run() == [] and host.failures[0].startswith("Cannot")


def test_a_service_account_signs_in_to_a_stand_in_for_google(gcs, tmp_path):  # noqa: F811
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with web_server({"/token": {"access_token": "granted", "expires_in": 3600}, "*": {"items": []}}) as google:
        host = host_for(gcs, tmp_path, "*.json", gcs={"service_account": "key.json", "endpoint": google.url})
        assert host.run() == [] and "no key file" in host.failures[0] and not google.asked

        account = {"client_email": "job@example.test", "private_key": key.decode(), "token_uri": f"{google.url}/token"}
        host.write("key.json", json.dumps(account))
        assert host.run() == [] and not host.failures
    sign_in, listing, *_ = google.asked
    assert b"assertion" in parse_qs(sign_in.body) and listing.headers["Authorization"] == "Bearer granted"


@pytest.mark.parametrize("kind", ["s3", "gcs"])
def test_a_missing_bucket_or_prefix_fails_a_full_load(request, kind, tmp_path):
    place = request.getfixturevalue(kind)
    place.write("in/a.json", b"[1]")
    for path in (f"{place.url}x/*.json", f"{place.url}x/in/*.json", f"{place.url}/inn/*.json"):
        host = FileHost(tmp_path, path=path, **place.settings)
        assert host.run(from_start=True) == [] and "no folder or bucket" in host.failures[0]


def test_known_hosts_may_hold_markers_and_bad_lines_and_a_revoked_key_is_refused(sftp, sshd, tmp_path):  # noqa: F811
    keys, known = sshd[1], tmp_path / "known_hosts"
    stranger = (keys / "stranger.pub").read_text()
    others = f"@cert-authority *.example.org {stranger}@revoked * {stranger}@new\nold ssh-rsa AAAAB\n# Müller\n"
    known.write_text(others + (keys / "known_hosts").read_text(), encoding="latin-1")
    sftp.settings["sftp"]["known_hosts"] = str(known)
    sftp.write("a.json", b"[1]")
    assert host_for(sftp, tmp_path, "*").run() == ["[1]"]

    known.write_text((keys / "known_hosts").read_text() + f"@revoked * {(keys / 'host.pub').read_text()}")
    host = host_for(sftp, tmp_path, "*")
    assert host.run() == [] and "@revoked" in host.failures[0]


@pytest.mark.parametrize("transcodes", [True, False])
def test_an_object_stored_with_gzip_encoding_is_read_whole_from_a_stand_in(gcs, tmp_path, transcodes):  # noqa: F811
    lines = [f"[{number}]" for number in range(1000)]
    plain = "\n".join(lines).encode()
    packed = gzip.compress(plain)
    details = {"kind": "storage#object", "bucket": "b", "name": "a.jsonl", "size": len(packed), "generation": "1"}
    content = plain if transcodes else Reply(packed, headers={"Content-Encoding": "gzip"})
    routes = {"/download/storage/v1/b/b/o/a.jsonl": content, "*": details | {"contentEncoding": "gzip"}}
    with web_server(routes) as google:
        host = FileHost(tmp_path, path="gs://b/a.jsonl", gcs={"anonymous": True, "endpoint": google.url})
        assert host.run() == lines and not host.said
