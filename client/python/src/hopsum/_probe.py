"""Finds out why gRPC cannot reach a daemon, as client/remote/probe.cpp does."""

import re
import socket
import ssl
from contextlib import suppress

from hopsum._endpoint import Endpoint

_SECONDS = 2


def find_mistake(endpoint: Endpoint) -> str | None:
    """gRPC gives one status for a flooded daemon, a wrong address and wrong TLS settings. None means the first."""
    host, _, port = endpoint.target.rpartition(":")
    host = re.sub(r"^(\w+:/*)?\[?|\]$", "", host)  # without brackets, or a scheme of gRPC's such as "dns:///"
    try:
        if not endpoint.target.startswith(("unix:", "unix-abstract:")):
            with socket.create_connection((host, int(port)), _SECONDS) as channel:
                return _mistake_in_handshake(endpoint, channel, host)
        with socket.socket(socket.AF_UNIX) as channel:
            channel.settimeout(_SECONDS)
            channel.connect(endpoint.socket_path or "\0" + endpoint.target.partition(":")[2])
            return _mistake_in_handshake(endpoint, channel, "localhost")
    except (TimeoutError, BlockingIOError, ConnectionResetError):
        return None
    except OSError as error:
        return error.strerror or str(error)


def _mistake_in_handshake(endpoint: Endpoint, channel: socket.socket, host: str) -> str | None:
    """Starts TLS, whether or not the client uses it. The first bytes of the answer show what the other end speaks."""
    context = ssl.create_default_context(cafile=endpoint.options.get("tls_ca"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which gRPC is not
    context.set_alpn_protocols(["h2"])
    if certificate := endpoint.options.get("tls_cert"):
        context.load_cert_chain(certificate, endpoint.options.get("tls_key"), password="")
    incoming, outgoing, answer, distrust = ssl.MemoryBIO(), ssl.MemoryBIO(), b"", None
    tls = context.wrap_bio(incoming, outgoing, server_hostname=host)
    try:
        while True:
            with suppress(ssl.SSLWantReadError):
                tls.do_handshake()
                tls.read(1)  # the daemon's first frame
                return None
            with suppress(ConnectionError):
                channel.sendall(outgoing.read())
            if not (received := channel.recv(16384)):
                break
            answer += received
            incoming.write(received)
    except (ssl.SSLError, ConnectionError) as error:
        distrust = getattr(error, "verify_message", None)
    if not answer:
        return None

    # A TLS handshake or alert starts with its type, and an HTTP/2 frame with the high byte of its length.
    if answer[0] == 0:
        return "this client uses TLS, and the daemon does not" if endpoint.credentials else None
    if answer[0] not in (21, 22):
        return "what listens there is not a gRPC server"
    if not endpoint.credentials:
        return "it uses TLS, and this client does not; give tls_ca, or tls=True"
    if distrust:
        return f"its TLS certificate is not trusted: {distrust}"
    cause = "does not trust the client certificate" if certificate else "needs a client certificate"
    return f"it ended the TLS handshake, as it does when it {cause}"
