"""Where a daemon is and how to reach it safely. The rules are those of host/support/address.cpp."""

import codecs
import ipaddress
import os
import re
import stat
from collections.abc import Iterable
from typing import Any, TypeAlias, TypedDict, Unpack, cast

import grpc

from hopsum._errors import (
    CallDroppedError,
    Error,
    InvalidArgumentError,
    PermissionDeniedError,
    UnavailableError,
    error_for,
)
from hopsum._types import AnyPath, check_names
from hopsum.v1 import hash_pb2 as pb

Addresses: TypeAlias = str | Iterable[str] | None

MAX_SOCKET_PATH = 107
_PATIENCE = 20.0
_MAX_TOKEN = 4096
_MAX_TEXT_FILE = 1 << 20
_FAILURE_KEY = "hopsum-failure-bin"
_DROPPED = {"UNAVAILABLE", "CANCELLED", "UNKNOWN", "INTERNAL", "RESOURCE_EXHAUSTED"}


class ConnectOptions(TypedDict, total=False):
    token: str | None
    token_file: AnyPath | None
    tls: bool
    tls_ca: AnyPath | None
    tls_cert: AnyPath | None
    tls_key: AnyPath | None
    timeout: float | None
    patience: float


def endpoints_of(addresses: Addresses, options: ConnectOptions) -> "list[Endpoint]":
    """The environment fills in what is not given."""
    if addresses is None:
        addresses = [each.strip() for each in os.environ.get("HOPSUM_SERVER", "").split(",") if each.strip()] or "local"
    addresses = [addresses] if isinstance(addresses, str) else list(addresses)
    if not addresses:
        raise InvalidArgumentError("give at least one address")
    return [Endpoint(address, **_from_environment(address, options) | options) for address in addresses]


def _from_environment(address: str, given: ConnectOptions) -> ConnectOptions:
    names = [] if "token" in given else ["token_file"]
    if address != "local" and not address.startswith(("unix:", "unix-abstract:")) and given.get("tls", True):
        names += ["tls_ca", "tls_cert", "tls_key"]
    return cast(ConnectOptions, {name: value for name in names if (value := os.environ.get(f"HOPSUM_{name.upper()}"))})


class Endpoint:
    """One daemon's address, with the checked options for connecting to it."""

    def __init__(self, address: str, **options: Unpack[ConnectOptions]) -> None:
        check_names(options, ConnectOptions)
        self.address, self.options = address, options
        self.timeout = options.get("timeout")
        self.patience = options.get("patience", _PATIENCE)
        if not self.patience >= 0:
            raise InvalidArgumentError("patience is a number of seconds, from 0")
        if self.timeout is not None:
            self.patience = min(self.patience, self.timeout)
        self._process = os.getpid()
        self._private_folder = _default_folder() if address == "local" else None
        self.target = f"unix:{self._private_folder}/hopsumd.sock" if self._private_folder else address
        stays_here = _stays_on_this_machine(self.target)
        self.socket_path = _socket_path(self.target)
        self.credentials = _credentials(options)
        if self.credentials and self.target.startswith("unix:"):
            raise InvalidArgumentError("TLS is for HOST:PORT, not for a Unix socket")

        self.token = token = _token(options)
        if token and not self.credentials and not stays_here:
            raise InvalidArgumentError(f"a token would travel to {address} in the clear; add tls=True or tls_ca")
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()

        self.channel_options: list[tuple[str, int | str]] = [
            ("grpc.max_receive_message_length", 8 << 20),
            ("grpc.keepalive_time_ms", 60_000),
            ("grpc.http2.max_pings_without_data", 0),
            # A restarted daemon is found again promptly, whatever other channels have been through.
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.use_local_subchannel_pool", 1),
            # Otherwise gRPC keeps copies of requests, for retries that it never makes.
            ("grpc.enable_retries", 0),
        ]
        if stays_here:
            # gRPC would hand even loopback traffic, and its token, to a proxy that the environment names.
            self.channel_options += [("grpc.enable_http_proxy", 0), ("grpc.address_http_proxy_enabled_addresses", "")]

    def is_inherited(self) -> bool:
        return os.getpid() != self._process

    def check(self) -> None:
        """Comes before every call, since any call may be the one that connects."""
        if self.is_inherited():
            raise Error("a client does not survive a fork; connect in the child, and start it with 'spawn'")
        if self._private_folder is None:
            return
        try:
            status = os.lstat(self._private_folder)
        except FileNotFoundError:
            raise UnavailableError(f"no daemon is at {self.target}; start hopsumd, or use hopsum.local()") from None
        # Otherwise someone else could stand in for the daemon and answer with any digest.
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid() or status.st_mode & 0o077:
            raise PermissionDeniedError(
                f"{self._private_folder} must be a folder of yours that no one else can enter (mode 700)"
            )

    def explain(self, error: grpc.RpcError) -> Error:
        """It is an UnavailableError if hash.proto's rule says to try again."""
        code, daemon = error.code(), f"the daemon at {self.address}"
        message = error.details() or code.value[1]
        if code == grpc.StatusCode.UNIMPLEMENTED:
            return Error(f"{daemon} is too old for this; upgrade it")
        metadata: Any = error.trailing_metadata()
        failure = dict(metadata or ()).get(_FAILURE_KEY)
        if failure is None and code.name in _DROPPED:
            return CallDroppedError(f"{daemon}: {message}")
        is_about_daemon = code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
        remedy = pb.Failure.FromString(failure or b"").remedy
        return error_for(code.value[0], f"{daemon}: {message}" if is_about_daemon else message, remedy)


def _default_folder() -> str:
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    return f"{runtime}/hopsum" if runtime.startswith("/") else f"/tmp/hopsum-{os.geteuid()}"


def _socket_path(target: str) -> str | None:
    if not target.startswith("unix:"):
        return None
    path = target.removeprefix("unix:")
    return path[2:] if path.startswith("///") else path


def _stays_on_this_machine(target: str) -> bool:
    """Also refuses what is no address."""
    if (path := _socket_path(target)) is not None:
        if not 0 < len(os.fsencode(path)) <= MAX_SOCKET_PATH:
            raise InvalidArgumentError(f"the address {target!r} needs a socket path of 1 to {MAX_SOCKET_PATH} bytes")
        # gRPC reads the target as a URI, and would then use another path than this one.
        if re.search("[%?#]", path):
            raise InvalidArgumentError(f"the address {target!r} cannot have %, ? or # in its socket path")
        return True
    if target.startswith("unix-abstract:"):
        return True

    host, _, port = target.rpartition(":")
    if not host or "," in host or not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535:
        raise InvalidArgumentError(f"the address {target!r} is none of local, unix:PATH and HOST:PORT")
    try:
        return ipaddress.IPv4Address(host).is_loopback
    except ValueError:
        return host in ("localhost", "[::1]")


def _read_text(path: AnyPath) -> bytes:
    with open(path, "rb") as file:
        text = file.read(_MAX_TEXT_FILE + 1)
    if len(text) > _MAX_TEXT_FILE:
        raise InvalidArgumentError(f"{os.fsdecode(path)}: it is over the limit of {_MAX_TEXT_FILE} bytes")
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InvalidArgumentError(f"{os.fsdecode(path)}: it is UTF-16, as PowerShell writes; save it as UTF-8")
    return text.removeprefix(codecs.BOM_UTF8)


def _token(options: ConnectOptions) -> str | None:
    token, path = options.get("token"), options.get("token_file")
    if path is not None:
        if token is not None:
            raise InvalidArgumentError("give token or token_file, not both")
        token = _read_text(path).strip().decode("latin-1")
    if token is not None and not re.fullmatch(f"[!-~]{{1,{_MAX_TOKEN}}}", token):
        where = "" if path is None else f"{os.fsdecode(path)}: "
        raise InvalidArgumentError(f"{where}a token is one word of 1 to {_MAX_TOKEN} printable ASCII characters")
    return token


def _read_pem(path: AnyPath | None) -> bytes | None:
    if path is None:
        return None
    text = _read_text(path)
    if b"-----BEGIN" not in text:
        raise InvalidArgumentError(f"{os.fsdecode(path)}: not a PEM file")
    return text


def _credentials(options: ConnectOptions) -> grpc.ChannelCredentials | None:
    authority, key, chain = map(_read_pem, (options.get("tls_ca"), options.get("tls_key"), options.get("tls_cert")))
    if (key is None) != (chain is None):
        raise InvalidArgumentError("tls_cert and tls_key go together")
    return grpc.ssl_channel_credentials(authority, key, chain) if options.get("tls") or authority or chain else None
