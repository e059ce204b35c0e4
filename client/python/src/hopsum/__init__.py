"""KangarooTwelve (RFC 9861) for buffers, files, Arrow columns and tensors, in this process or on a daemon.

`hopsum.aio` has the client's asyncio form, and `hopsum.ray` spreads work over a Ray cluster.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hopsum._errors import (
    AuthenticationError,
    DaemonStartError,
    DeadlineError,
    Error,
    FileChangedError,
    IncompleteError,
    InvalidArgumentError,
    LimitError,
    NotFoundError,
    PermissionDeniedError,
    ReadError,
    UnavailableError,
    WeightsDifferError,
    require_native_module,
)
from hopsum._types import Digest

# Without `hash`, so that `from hopsum import *` leaves the built-in one alone.
__all__ = [
    "AuthenticationError",
    "Client",
    "Daemon",
    "DaemonStartError",
    "DeadlineError",
    "Deduplicated",
    "Digest",
    "DuplicateGroup",
    "Entry",
    "Error",
    "FileChangedError",
    "FileMap",
    "Hash",
    "Hasher",
    "IncompleteError",
    "InvalidArgumentError",
    "Leaves",
    "LimitError",
    "ManifestTotals",
    "NotFoundError",
    "OverlapCounts",
    "PermissionDeniedError",
    "ReadError",
    "RepairReport",
    "Report",
    "ScrubReport",
    "TensorDifferences",
    "TensorDigests",
    "UnavailableError",
    "WeightProblem",
    "WeightsDifferError",
    "WeightsReport",
    "aio",
    "audit",
    "check",
    "check_weights",
    "compare",
    "compare_tensors",
    "configure",
    "connect",
    "deduplicate",
    "find_duplicates",
    "hash_checkpoint",
    "hash_column",
    "hash_file",
    "hash_files",
    "hash_many",
    "hash_tensors",
    "local",
    "new",
    "release",
    "repair",
    "scrub",
    "write_manifest",
]

# Each is imported on first use, so that no one waits for gRPC or CUDA without needing it.
_MODULES = {
    "_client": ("Client", "Hasher", "connect", "local"),
    "_corpus": ("Deduplicated", "OverlapCounts", "deduplicate"),
    "_daemon": ("Daemon",),
    "_duplicates": ("DuplicateGroup", "find_duplicates"),
    "_folders": ("Entry",),
    "_leaves": ("FileMap", "Leaves"),
    "_in_process": (
        "configure",
        "hash",
        "hash_checkpoint",
        "hash_column",
        "hash_file",
        "hash_many",
        "hash_tensors",
        "release",
    ),
    "_manifests": ("audit", "check", "compare", "hash_files", "write_manifest"),
    "_native": ("Hash", "new"),
    "_repair": ("RepairReport", "repair"),
    "_reports": ("ManifestTotals", "Report"),
    "_scrub": ("ScrubReport", "scrub"),
    "_tensor_digests": ("TensorDifferences", "TensorDigests", "compare_tensors"),
    "_weights": ("WeightProblem", "WeightsReport", "check_weights"),
}


def _load(name: str) -> Any:
    if name in ("aio", "v1"):
        return import_module(f"hopsum.{name}")
    for module, names in _MODULES.items():
        if name not in names:
            continue
        try:
            return getattr(import_module(f"hopsum.{module}"), name)
        except ModuleNotFoundError as error:
            if error.name != "hopsum._native":
                raise
            return lambda *_, **__: require_native_module()
    raise AttributeError(f"module 'hopsum' has no attribute {name!r}")


if TYPE_CHECKING:
    from hopsum import aio
    from hopsum._client import Client, Hasher, connect, local
    from hopsum._corpus import Deduplicated, OverlapCounts, deduplicate
    from hopsum._daemon import Daemon
    from hopsum._duplicates import DuplicateGroup, find_duplicates
    from hopsum._folders import Entry
    from hopsum._in_process import configure, hash_checkpoint, hash_column, hash_file, hash_many, hash_tensors, release
    from hopsum._in_process import hash as hash
    from hopsum._leaves import FileMap, Leaves
    from hopsum._manifests import audit, check, compare, hash_files, write_manifest
    from hopsum._native import Hash, new
    from hopsum._repair import RepairReport, repair
    from hopsum._reports import ManifestTotals, Report
    from hopsum._scrub import ScrubReport, scrub
    from hopsum._tensor_digests import TensorDifferences, TensorDigests, compare_tensors
    from hopsum._weights import WeightProblem, WeightsReport, check_weights
else:

    def __getattr__(name: str) -> Any:
        globals()[name] = value = _load(name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "hash"})
