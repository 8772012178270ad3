"""Remote file systems on loopback: real MinIO, OpenSSH and HDFS, and an emulator of Google Cloud Storage.

Import a fixture together with its server: `s3` and `minio`, `sftp` and `sshd`, `hdfs` and `hadoop`, `gcs` and
`gcs_emulator`. `.ci/install-filesystems` installs MinIO and Hadoop.
"""

import getpass
import os
import subprocess
import sys
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from tests.support.servers import free_port, library, program, server, unavailable, wait_for

SERVERS = Path(os.environ.get("POINTSMITH_SERVERS") or Path.home() / ".cache/pointsmith/servers")
ACCESS_KEY, SECRET_KEY = "testkey", "testsecret123"


@dataclass
class Place:
    """An empty folder or bucket."""

    url: str
    settings: dict = field(default_factory=dict)
    """What a file source needs to sign in."""
    system: Any = None
    """An fsspec file system, for the test's own use."""
    path: str = ""
    """The folder, as `system` names it."""
    endpoint: str = ""

    def write(self, name, content):
        path = f"{self.path}/{name}"
        if not self.endpoint:
            self.system.makedirs(path.rpartition("/")[0], exist_ok=True)
        with self.system.open(path, "wb") as file:
            file.write(content)

    def read(self, name):
        with self.system.open(f"{self.path}/{name}", "rb") as file:
            return file.read()

    def names(self):
        return sorted(name.removeprefix(f"{self.path}/") for name in self.system.find(self.path))


def _unique():
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """The server's address. It takes ACCESS_KEY and SECRET_KEY."""
    binary = SERVERS / "minio/bin/minio"
    if not binary.exists():
        unavailable("MinIO is not installed: run .ci/install-filesystems")
    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    environment = {
        "HOME": str(folder),
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
    }
    command = [binary, "server", folder / "data", "--address", f"127.0.0.1:{port}", "--certs-dir", folder / "certs"]
    with server(command, port, folder / "log", env=environment):
        wait_for(lambda: "API:" in (folder / "log").read_text(), "MinIO to be ready")
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def s3(minio, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "no-credentials"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "no-config"))
    system = library("s3fs").S3FileSystem(
        key=ACCESS_KEY, secret=SECRET_KEY, endpoint_url=minio, use_listings_cache=False
    )
    system.mkdir(bucket := _unique())
    settings = {"s3": {"access_key": ACCESS_KEY, "secret_key": SECRET_KEY, "endpoint": minio}}
    return Place(f"s3://{bucket}", settings, system, bucket, minio)


@pytest.fixture(scope="session")
def gcs_emulator(tmp_path_factory):
    """A stand-in, which checks no credentials."""
    library("gcp_storage_emulator")
    folder, port = tmp_path_factory.mktemp("gcs"), free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "-H", "127.0.0.1", "--port", str(port)]
    with server([*command, "--in-memory"], port, folder / "log", cwd=folder):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture
def gcs(gcs_emulator, monkeypatch):
    # Without these, gcsfs asks Google's metadata server about the machine, even when it does not sign in.
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    system = library("gcsfs").GCSFileSystem(
        project="test", token="anon", endpoint_url=gcs_emulator, use_listings_cache=False
    )
    system.mkdir(bucket := _unique())
    settings = {"gcs": {"anonymous": True, "endpoint": gcs_emulator}}
    return Place(f"gs://{bucket}", settings, system, bucket, gcs_emulator)


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    """The port, and a folder that holds `user` (a private key), `stranger` (another) and `known_hosts`."""
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    for key in ("host", "user", "stranger"):
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    options = [
        f"ListenAddress=127.0.0.1:{port}",
        f"AuthorizedKeysFile={folder / 'user.pub'}",
        "StrictModes=no",
        "PidFile=none",
        "PasswordAuthentication=no",
        "Subsystem=sftp internal-sftp",
    ]
    command = [program("sshd"), "-De", "-f", os.devnull, "-h", folder / "host", *(f"-o{option}" for option in options)]
    with server(command, port, folder / "log"):
        yield port, folder


@pytest.fixture
def sftp(sshd, tmp_path):
    library("paramiko")
    (port, keys), folder = sshd, tmp_path / "remote"
    folder.mkdir()
    settings = {"sftp": {"key_file": str(keys / "user"), "known_hosts": str(keys / "known_hosts")}}
    url = f"sftp://{getpass.getuser()}@127.0.0.1:{port}{folder}"
    return Place(url, settings, library("fsspec").filesystem("file"), str(folder))


@pytest.fixture(scope="session")
def hadoop(tmp_path_factory):
    """The WebHDFS port of a name node with one data node."""
    if not (SERVERS / "hadoop").exists():
        unavailable("Hadoop is not installed: run .ci/install-filesystems")
    folder, web_port, data_port = tmp_path_factory.mktemp("hdfs"), free_port(), free_port()
    properties = {
        "fs.defaultFS": f"hdfs://127.0.0.1:{free_port()}",
        "hadoop.tmp.dir": folder / "data",
        "dfs.replication": 1,
        "dfs.namenode.http-address": f"127.0.0.1:{web_port}",
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.datanode.address": "127.0.0.1:0",
        "dfs.datanode.ipc.address": "127.0.0.1:0",
        "dfs.datanode.http.address": f"127.0.0.1:{data_port}",
    }
    lines = (f"<property><name>{name}</name><value>{value}</value></property>" for name, value in properties.items())
    (folder / "hdfs-site.xml").write_text(f"<configuration>{''.join(lines)}</configuration>")
    java = [program("java"), "-Xmx512m", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]
    java += ["-cp", f"{folder}:{SERVERS}/hadoop/*"]
    name_node = [*java, "org.apache.hadoop.hdfs.server.namenode.NameNode"]
    data_node = [*java, "org.apache.hadoop.hdfs.server.datanode.DataNode"]
    subprocess.run([*name_node, "-format", "-force"], check=True, capture_output=True, cwd=folder)
    with (
        server(name_node, web_port, folder / "name.log", seconds=120, cwd=folder),
        server(data_node, data_port, folder / "data.log", seconds=120, cwd=folder),
    ):
        system = _webhdfs(web_port)

        def takes_a_file():
            try:
                system.pipe_file("/ready", b"1")
            except (OSError, RuntimeError):
                return False
            return True

        wait_for(takes_a_file, "the data node to join", 60)
        yield web_port


def _webhdfs(port):
    library("requests")
    return library("fsspec").filesystem("webhdfs", host="127.0.0.1", port=port, user=getpass.getuser())


@pytest.fixture
def hdfs(hadoop):
    system, path = _webhdfs(hadoop), f"/{_unique()}"
    system.mkdir(path)
    return Place(f"webhdfs://{getpass.getuser()}@127.0.0.1:{hadoop}{path}", {}, system, path)
