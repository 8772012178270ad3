"""A throw-away certificate authority, with a certificate for a loopback server and one for a client."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.support.servers import program

KEY_PASSWORD = "key-pass-phrase"


@dataclass(frozen=True)
class Certificates:
    ca: Path
    server_cert: Path
    server_key: Path
    client_cert: Path
    client_key: Path
    locked_client_key: Path
    """The client's key, encrypted with KEY_PASSWORD."""

    def server_context(self, client_certificate=ssl.CERT_NONE):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(self.server_cert, self.server_key)
        context.verify_mode = client_certificate
        return context


def make_certificates(folder):
    """Writes PEM files into the folder. The server's names are localhost and 127.0.0.1; the client's is `client`."""
    folder.mkdir(parents=True, exist_ok=True)

    def openssl(arguments):
        subprocess.run([program("openssl"), *arguments.split()], cwd=folder, check=True, capture_output=True)

    def issue(name, options):
        openssl(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem {options}"
        )

    leaf = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
    issue("ca", "-addext keyUsage=critical,keyCertSign")
    issue("server", f"{leaf} -addext subjectAltName=DNS:localhost,IP:127.0.0.1")
    issue("client", leaf)
    openssl(f"pkey -in client.key -aes256 -passout pass:{KEY_PASSWORD} -out locked.key")
    names = ("ca.pem", "server.pem", "server.key", "client.pem", "client.key", "locked.key")
    for name in names:
        (folder / name).chmod(0o644)  # A server may have dropped to another user by the time it reads them.
    return Certificates(*(folder / name for name in names))
