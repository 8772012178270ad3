"""Signs in to the storage that a URL names."""

from typing import Any

import fsspec

from pointsmith.base.errors import JobError
from pointsmith.kit.extras import require
from pointsmith.kit.files.access import Access
from pointsmith.kit.files.remote import Remote
from pointsmith.kit.files.storage import FileError, Storage
from pointsmith.kit.tls import accept_private_authorities

_PROTOCOLS = {"s3a": "s3", "gcs": "gs", "ssh": "sftp"}
_EXTRAS = {"s3": ("s3fs", "s3"), "gs": ("gcsfs", "gcs"), "sftp": ("paramiko", "sftp"), "webhdfs": ("requests", "hdfs")}


def connect(root: str, access: Access) -> Storage:
    scheme = root.partition(":")[0]
    protocol = _PROTOCOLS.get(scheme, scheme)
    if protocol in _EXTRAS:
        require(*_EXTRAS[protocol])
    if protocol == "sftp":
        from pointsmith.kit.files.sftp import SftpStorage

        return SftpStorage(root, access)
    options = _s3_options(access) if protocol == "s3" else _gcs_options(access) if protocol == "gs" else {}
    options = {name: value for name, value in options.items() if value is not None} | access.storage_options
    try:
        # A remembered listing would hide new files from the next run of a long-lived process.
        system, base = fsspec.url_to_fs(f"{root}/", skip_instance_cache=True, use_listings_cache=False, **options)
    except ImportError as error:
        raise JobError(f"{scheme}:// paths need a package that is not installed: {error}") from error
    except FileNotFoundError as error:
        raise FileError(f"Cannot sign in to {root}: there is no file {error.filename or error}.") from error
    except OSError as error:
        if protocol != "hdfs":
            raise
        advice = "hdfs:// needs Hadoop's libhdfs on this machine; webhdfs://HOST:9870/ does not"
        raise FileError(f"Cannot connect to {root}: {str(error).splitlines()[0]}. {advice}.") from error
    if protocol == "gs":
        from pointsmith.kit.files.gcs import GcsStorage

        return GcsStorage(system, base, is_google=not access.gcs.endpoint)
    if protocol == "webhdfs" and system.session.verify:
        system.session.mount("https://", _https_adapter())
    return Remote(system, base, replaces_whole=protocol == "s3")


def _https_adapter() -> Any:
    """For `requests`, which adds the authorities that the session names."""
    from requests.adapters import DEFAULT_POOLSIZE, HTTPAdapter
    from urllib3.util import create_urllib3_context

    accept_private_authorities(context := create_urllib3_context())
    adapter = HTTPAdapter()
    adapter.init_poolmanager(DEFAULT_POOLSIZE, DEFAULT_POOLSIZE, ssl_context=context)
    return adapter


def _s3_options(access: Access) -> dict[str, Any]:
    s3 = access.s3
    return {
        "key": s3.access_key,
        "secret": s3.secret_key and s3.secret_key.get_secret_value(),
        "token": s3.session_token and s3.session_token.get_secret_value(),
        "endpoint_url": s3.endpoint,
        "client_kwargs": s3.region and {"region_name": s3.region},
        "anon": s3.anonymous,
    }


def _gcs_options(access: Access) -> dict[str, Any]:
    gcs = access.gcs
    if gcs.service_account and not gcs.service_account.is_file():  # gcsfs would send the path as a token.
        raise FileError(f"Cannot sign in to Google Cloud Storage: there is no key file {gcs.service_account}.")
    # Left to itself, gcsfs would go on without signing in when it finds no credentials.
    token = "anon" if gcs.anonymous else str(gcs.service_account or "google_default")
    return {"token": token, "endpoint_url": gcs.endpoint}
