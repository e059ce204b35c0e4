"""Runs a test on each of a few processes, which are the ranks of a gloo group."""

import multiprocessing
import os
import traceback
from importlib import import_module

import pytest
import torch
import torch.distributed as dist

_PATIENCE = 120


def _serve(rank, count, store, connection):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", store=dist.FileStore(store, count), rank=rank, world_size=count)
    while True:
        module, name, folder = connection.recv()
        torch.manual_seed(0)
        try:
            getattr(import_module(module), name).on_one_rank(rank, folder)
            connection.send("")
        except BaseException:
            connection.send(f"rank {rank}: {traceback.format_exc()}")


class Worlds:
    """Keeps the processes from one test to the next, since they are slow to start."""

    def __init__(self):
        self._worlds = {}

    def run(self, count, work, folder):
        if count not in self._worlds:
            self._worlds[count] = self._start(count, str(folder / "store"))
        for _, connection in self._worlds[count]:
            connection.send((work.__module__, work.__name__, folder))
        for rank, (_, connection) in enumerate(self._worlds[count]):
            if error := connection.recv() if connection.poll(_PATIENCE) else f"rank {rank} was left waiting":
                self.stop()
                pytest.fail(error, pytrace=False)

    def stop(self):
        while self._worlds:
            for process, _ in self._worlds.popitem()[1]:
                process.kill()
                process.join()

    def _start(self, count, store):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["pytest", "torch.distributed.fsdp", "torch.distributed.tensor.parallel"])
        world = []
        for rank in range(count):
            ours, theirs = context.Pipe()
            (process := context.Process(target=_serve, args=(rank, count, store, theirs), daemon=True)).start()
            world.append((process, ours))
        return world


def on_ranks(count):
    """Makes a test of `work(rank, folder)`. It needs a fixture `worlds`."""

    def decorate(work):
        def test(worlds, tmp_path):
            worlds.run(count, work, tmp_path)

        test.on_one_rank = work
        return test

    return decorate
