"""Object stores on this machine, for tests, examples and benchmarks.

usage: stores.py COMMAND...    runs it with an empty MinIO, which rclone knows as store:
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"


def environment(endpoint: str) -> dict[str, str]:
    """All that talks to a store runs with these variables, so that no default can lead off this machine."""
    if urlsplit(endpoint).hostname != "127.0.0.1":
        raise ValueError(f"{endpoint} is not on loopback")
    dropped = ("AWS_", "RCLONE_", "MINIO_", "SSL_CERT_", "HOPSUM_SERVER", "HOPSUM_TOKEN", "HOPSUM_TLS")
    return {
        **{k: v for k, v in os.environ.items() if not k.startswith(dropped) and not k.lower().endswith("_proxy")},
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "RCLONE_CONFIG": os.devnull,
        "RCLONE_CONFIG_STORE_TYPE": "s3",
        "RCLONE_CONFIG_STORE_PROVIDER": "Minio",
        "RCLONE_CONFIG_STORE_ENDPOINT": endpoint,
        "RCLONE_CONFIG_STORE_ACCESS_KEY_ID": ACCESS_KEY,
        "RCLONE_CONFIG_STORE_SECRET_ACCESS_KEY": SECRET_KEY,
    }


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def is_ready(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
        return b" 200 " in connection.recv(16)
    return False


@contextlib.contextmanager
def minio() -> Iterator[str]:
    """Gives the endpoint of an empty MinIO."""
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        command = [
            "minio",
            "server",
            "--address",
            f"127.0.0.1:{port}",
            "--certs-dir",
            f"{folder}/certs",
            f"{folder}/data",
        ]
        with subprocess.Popen(command, env=environment(endpoint), stdout=log, stderr=log) as server:
            try:
                while not is_ready(port):
                    if server.poll() is not None:
                        log.seek(0)
                        raise RuntimeError(f"MinIO did not start: {log.read()}")
                    time.sleep(0.02)
                yield endpoint
            finally:
                server.kill()


if __name__ == "__main__":
    with minio() as address:
        status = subprocess.run(sys.argv[1:], env=environment(address), check=False).returncode
    sys.exit(status)
