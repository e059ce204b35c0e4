"""Gives any process in the cluster a connection to its own node's daemon."""

import atexit
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from hopsum._connection import Connection
from hopsum._daemon import Daemon, DaemonOptions
from hopsum._endpoint import Addresses, ConnectOptions, Endpoint, endpoints_of
from hopsum._errors import Error
from hopsum._retry import Fleet
from hopsum.ray._tasks import result_of

_CLOSE_SECONDS = 15


def _this_node() -> str:
    return str(ray.get_runtime_context().get_node_id())


def _start_actor(kind: type, node: str, *arguments: object) -> Any:
    # It reserves nothing: the tasks' CPUs stand for the daemon's, and the node's GPUs stay open to other jobs.
    actor: Any = ray.remote(kind)
    return actor.options(
        num_cpus=0,
        max_restarts=-1,
        max_task_retries=3,
        scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
    ).remote(*arguments)


class DaemonKeeper:
    """An actor on each node, which is its private daemon's parent."""

    def __init__(self, options: DaemonOptions) -> None:
        self._options = options
        self._daemon: Daemon | None = None
        self._closed = False

    def address(self) -> str:
        if self._closed:
            raise Error("the cluster is closed")
        if self._daemon is None or not self._daemon.is_running():
            self._daemon = Daemon(**self._options)
        return self._daemon.address

    def close(self) -> None:
        self._closed = True
        if self._daemon:
            self._daemon.close()


class KeeperRegistry:
    """An actor beside the driver, which starts a node's keeper when that node first asks.

    An actor dies with whoever started it, so a task must not; and the driver cannot know of nodes that join later.
    """

    def __init__(self, options: DaemonOptions) -> None:
        self._options = options
        self._keepers: dict[str, Any] = {}

    def keeper(self, node: str) -> Any:
        if node not in self._keepers:
            self._keepers[node] = _start_actor(DaemonKeeper, node, self._options)
        return self._keepers[node]

    def close(self) -> None:
        closed = [keeper.close.remote() for keeper in self._keepers.values()]
        ray.wait(closed, num_returns=len(closed), timeout=_CLOSE_SECONDS)


class Nodes(ABC):
    """Travels with each task."""

    @abstractmethod
    def endpoints(self) -> list[Endpoint]: ...

    def may_hash_in_tasks(self) -> bool:
        return True

    def fleet(self) -> Fleet:
        """Ray retries a task whose worker or node dies. This lets one go on whose daemon does."""
        return _ThisNode(self)


class _ThisNode(Fleet):
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        super().__init__([Connection(endpoint) for endpoint in nodes.endpoints()])

    def shun(self, index: int) -> None:
        """A private daemon comes back at another address."""
        super().shun(index)
        old, endpoint = self.connections[index], self._nodes.endpoints()[index]
        if endpoint.address != old.endpoint.address:
            self.connections[index] = Connection(endpoint)
            old.close()


class RunningDaemons(Nodes):
    def __init__(self, address: Addresses, options: ConnectOptions) -> None:
        self._address = address if address is None or isinstance(address, str) else list(address)
        self._options = options

    def endpoints(self) -> list[Endpoint]:
        return endpoints_of(self._address, self._options)


class PrivateDaemons(Nodes):
    def __init__(self, options: DaemonOptions) -> None:
        self._registry = _start_actor(KeeperRegistry, _this_node(), options)
        # Otherwise Ray kills the daemons outright at the job's end, which leaves their folders behind.
        atexit.register(self.close)
        self._needs_gpu = options.get("backend") == "gpu"

    def may_hash_in_tasks(self) -> bool:
        return not self._needs_gpu

    def endpoints(self) -> list[Endpoint]:
        if self._registry is None:
            raise Error("the cluster is closed")
        keeper = result_of(self._registry.keeper.remote(_this_node()))
        return [Endpoint(result_of(keeper.address.remote()))]

    def close(self) -> None:
        atexit.unregister(self.close)
        registry, self._registry = self._registry, None
        if registry is None or not ray.is_initialized():
            return
        with suppress(RayError, ValueError):  # the actors may be gone, or belong to an earlier ray.init()
            try:
                ray.get(registry.close.remote(), timeout=2 * _CLOSE_SECONDS)
            finally:
                ray.kill(registry)
