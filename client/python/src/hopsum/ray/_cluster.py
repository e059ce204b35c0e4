"""The public face of the Ray extra."""

import os
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Self, Unpack

import ray

from hopsum._buffers import refuse_lone_item
from hopsum._daemon import DaemonOptions
from hopsum._endpoint import Addresses, ConnectOptions
from hopsum._errors import Error, InvalidArgumentError, require_native_module
from hopsum._function import CHUNK_SIZE, Function
from hopsum._requests import check_groupable
from hopsum._responses import Progress
from hopsum._types import AnyPath, Digest, FunctionOptions, check_names, is_url
from hopsum.ray import _file
from hopsum.ray._nodes import Nodes, PrivateDaemons, RunningDaemons

if TYPE_CHECKING:
    from ray.data import Dataset

_TASK_BYTES = 1 << 30


class Cluster:
    """One daemon on each node of the Ray cluster that this process has joined. Made by `start` or `connect`.

    The methods take `algorithm`, `length`, `customization` and `domain` as `hopsum.Client`'s do.
    """

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops private daemons. A dataset is lazy, so write or materialize it first."""
        if isinstance(self._nodes, PrivateDaemons):
            self._nodes.close()

    def hash_file(
        self,
        path: AnyPath,
        *,
        task_bytes: int = _TASK_BYTES,
        progress: Progress | None = None,
        **function: Unpack[FunctionOptions],
    ) -> Digest:
        """The standard digest of a bucket's object, or of a file that every node sees, in tasks of `task_bytes`."""
        tree = Function(**function)
        tree.require_tree("a client's hash_path")
        return _file.hash_file(self._nodes, tree, _for_daemons(path), _whole_leaves(task_bytes), progress)

    def manifest(
        self,
        folder: AnyPath,
        *,
        task_bytes: int = _TASK_BYTES,
        follow_links: bool | None = None,
        **function: Unpack[FunctionOptions],
    ) -> Iterator[tuple[str, bytes]]:
        """Lazily gives the path and digest of each file that `hopsum -r` takes. `follow_links` is its -L or -P."""
        require_native_module()
        from hopsum.ray._folder import entries

        found = entries(self._nodes, function, _off_the_web(folder), _whole_leaves(task_bytes), follow_links)
        return ((os.fsdecode(path), digest) for path, digest in found)

    def write_manifest(
        self,
        folder: AnyPath,
        output: AnyPath,
        *,
        task_bytes: int = _TASK_BYTES,
        follow_links: bool | None = None,
        overwrite: bool = False,
        **function: Unpack[FunctionOptions],
    ) -> int:
        """Writes what `hopsum -r FOLDER` prints, and returns the number of files. On any error it writes nothing."""
        require_native_module()
        from hopsum.ray._folder import write_manifest

        if is_url(output):
            raise InvalidArgumentError("the output must be a local file, since hopsum never writes to a URL")
        source, target = _off_the_web(folder), os.path.realpath(os.fsencode(output))
        return write_manifest(self._nodes, function, source, _whole_leaves(task_bytes), follow_links, target, overwrite)

    def add_digests(
        self, dataset: "Dataset", column: str, *, into: str = "digest", **function: Unpack[FunctionOptions]
    ) -> "Dataset":
        """Adds the digests of a string or binary column as the column `into`. A null gives a null."""
        from hopsum.ray import _datasets  # Ray Data is slow to import, and workers that hash files do without it

        Function(**function)
        return _datasets.add_digests(dataset, self._nodes, function, column, into)

    def deduplicate(
        self,
        dataset: "Dataset",
        column: str,
        *,
        order_by: str | None = None,
        partitions: int | None = None,
        **function: Unpack[FunctionOptions],
    ) -> "Dataset":
        """Keeps one row for each value of `column`: the lowest in `order_by`, or else any. Null rows all stay."""
        from hopsum.ray import _datasets

        check_groupable(Function(**function).length)
        if partitions is None:
            partitions = dataset.context.default_hash_shuffle_parallelism
        if partitions < 1:
            raise InvalidArgumentError("partitions must be at least 1")
        return _datasets.deduplicate(dataset, self._nodes, function, column, order_by, partitions)


def start(**options: Unpack[DaemonOptions]) -> Cluster:
    """Gives each node a private daemon when it first has work. The options are those of `hopsum.local`."""
    check_names(options, DaemonOptions)
    refuse_lone_item(options.get("roots", ()), "roots")
    # Workers have other working folders than this process.
    options["roots"] = [_for_daemons(root) for root in options.get("roots", ())]
    if os.sep in os.fsdecode(options.get("executable", "")):
        options["executable"] = os.path.abspath(os.fsencode(options["executable"]))
    _require_ray()
    return _checked(PrivateDaemons(options))


def connect(address: Addresses = None, **options: Unpack[ConnectOptions]) -> Cluster:
    """Uses the daemon that already runs on each node, at `address` as that node sees it."""
    _require_ray()
    return _checked(RunningDaemons(address, options))


def _require_ray() -> None:
    if not ray.is_initialized():
        raise Error("call ray.init() first")


def _checked(nodes: Nodes) -> Cluster:
    """Tries this node's daemon, so that a mistake shows here and not in some task."""
    cluster = Cluster(nodes)
    try:
        with closing(nodes.fleet()) as fleet:
            fleet.greet()
    except BaseException:
        cluster.close()
        raise
    return cluster


def _off_the_web(name: AnyPath) -> bytes:
    encoded = os.fsencode(name)
    if is_url(encoded) and not encoded.lower().startswith(b"s3:"):
        # Without the address, which may hold a secret.
        raise InvalidArgumentError("a daemon reads no web address; give it to hopsum.hash_file instead")
    return encoded


def _for_daemons(name: AnyPath) -> bytes:
    return _off_the_web(name) if is_url(name) else os.path.realpath(os.fsencode(name))


def _whole_leaves(task_bytes: int) -> int:
    if task_bytes < CHUNK_SIZE:
        raise InvalidArgumentError(f"task_bytes must be at least {CHUNK_SIZE}")
    return task_bytes - task_bytes % CHUNK_SIZE
