"""Times whole programs on files, folders and images, each against a peer or a limit in the same run.

usage: ./dev exec python bench/workloads.py [--file BIG_FILE] [--tree FOLDER] [WORKLOAD...]
It needs about 12 GiB in the temporary folder, which must be on a disk for `uncached` and stay cached for the rest.
A peer that is not on PATH is passed over.
"""

import argparse
import contextlib
import json
import os
import random
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

MIB, GIB = 1 << 20, 1 << 30


@dataclass
class Inputs:
    scratch: Path
    file: Path
    tree: str  # quoted for the shell


def output(command: str) -> str:
    return subprocess.run(command, shell=True, check=True, capture_output=True, errors="surrogateescape").stdout


def use_built_programs() -> None:
    os.environ["PATH"] = f"{Path(__file__).resolve().parents[1]}/build/bin:{os.environ['PATH']}"


def run_in_fresh_folders(workloads: list[Callable[[], None]]) -> None:
    use_built_programs()
    for workload in workloads:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            workload()


def seconds(*commands: str, runs: int = 7, before: Callable[[], None] = lambda: None) -> list[float]:
    """Medians of runs taken in turns, after a warm-up."""
    samples: list[list[float]] = [[] for _ in commands]
    for _ in range(runs + 1):
        for command, taken in zip(commands, samples, strict=True):
            before()
            # A shell's own start would hide a millisecond's difference.
            words = ["sh", "-c", command] if set(command) & set("|&;$") else shlex.split(command)
            start = time.perf_counter()
            subprocess.run(words, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in samples]


def peak_mib(command: str) -> float:
    """Samples the memory in use, since the kernel's own peak for a child starts at its parent's size."""
    process = subprocess.Popen(f"exec {command}", shell=True, stdout=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
        peak = next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), peak)
        time.sleep(0.002)
    return peak / 1024


def race(what: str, ours: str, theirs: str, peer: str = "sh", runs: int = 7) -> None:
    if not shutil.which(peer):
        print(f"{what}: not measured, no {peer}")
        return
    our_time, their_time = seconds(ours, theirs, runs=runs)
    print(f"{what}: {their_time / our_time:.2f}x ({our_time:.5f} s against {their_time:.5f} s)", flush=True)


@contextlib.contextmanager
def daemon(inputs: Inputs) -> Iterator[str]:
    socket = inputs.scratch / "socket"
    command = [
        "hopsumd",
        "--listen",
        f"unix:{socket}",
        "--root",
        str(inputs.file),
        "--root",
        str(inputs.scratch),
        "--log-level",
        "error",
    ]
    with subprocess.Popen(command) as process:
        while not socket.exists() and process.poll() is None:
            time.sleep(0.05)
        try:
            yield f"--server unix:{socket}"
        finally:
            process.terminate()


def loopback_bytes(inputs: Inputs, command: str) -> int:
    """Counts all loopback traffic, in both directions and with TCP's headers, so the machine must be quiet."""
    counter = Path("/sys/class/net/lo/statistics/tx_bytes")
    arguments = ["hopsumd", "--listen", "127.0.0.1:0", "--insecure", "--root", str(inputs.scratch)]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE) as process:
        assert process.stderr
        address = next(event["address"] for event in map(json.loads, process.stderr) if "address" in event)
        before = int(counter.read_text())
        output(f"{command} --server {address}")
        process.terminate()
        return int(counter.read_text()) - before


def one_file(inputs: Inputs) -> None:
    plain = f"hopsum --backend cpu {inputs.file}"
    output(f"cat {inputs.file} >/dev/null")  # hopsum itself would leave it uncached
    if shutil.which("k12sum") and output(plain) != output(f"k12sum {inputs.file}"):
        raise SystemExit("hopsum and k12sum disagree")
    single = f"{plain} --num-threads 1"
    race("one thread, against k12sum", single, f"k12sum --num-threads 1 {inputs.file}", "k12sum")
    race("one thread, against k12sum --no-mmap", single, f"k12sum --no-mmap {inputs.file}", "k12sum")
    race("two threads, against one", f"{plain} --num-threads 2", single, runs=15)
    pair = f"{single} & {single}; wait"
    race("its limit: two processes at once, against in turn", pair, f"{single}; {single}", runs=15)
    race("all threads, against b3sum", plain, f"b3sum {inputs.file}", "b3sum", 15)
    short = inputs.scratch / "short"
    output(f"head -c 64M {inputs.file} >{short}; sync")
    race("64 MiB, against b3sum", f"hopsum {short}", f"b3sum {short}", "b3sum", 101)
    shake = f"openssl dgst -shake128 -xoflen 32 {inputs.file}"
    race("TurboSHAKE128, against openssl's SHAKE128", f"{plain} -a turboshake128", shake, "openssl", 3)
    new_map = f"{plain} --write-map {inputs.scratch}/map-$$"
    race("--write-map, against plain hashing", new_map, plain, runs=15)
    with daemon(inputs) as server:
        race("--server, against in-process", f"hopsum {server} {inputs.file}", plain)
        race("the same, sending the bytes", f"hopsum {server} --streams 2 {inputs.file}", plain)
        race("--on-server, against in-process", f"hopsum {server} --on-server {inputs.file}", plain)
    estimate = f"hopsum-dedup estimate {inputs.file}"
    race("estimate of chunks, against plain hashing", f"{estimate} --method chunks", plain)
    race("estimate of all three, against plain hashing", estimate, plain)
    small = shlex.quote(__file__)
    race("a small file, against b3sum", f"hopsum {small}", f"b3sum {small}", "b3sum", runs=201)

    tenfold = inputs.scratch / "tenfold"
    output(f"for copy in 0 1 2 3 4 5 6 7 8 9; do cat {inputs.file}; done >{tenfold}; sync")
    print(f"peak memory: {peak_mib(plain):.1f} MiB, and {peak_mib(f'hopsum --backend cpu {tenfold}'):.1f} at ten times")
    tenfold.unlink()


def race_uncached(what: str, files: list[Path], ours: str, peers: dict[str, str]) -> None:
    def evict() -> None:
        for path in files:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    present = {peer: command for peer, command in peers.items() if shutil.which(peer)}
    our_time, *their_times = seconds(ours, *present.values(), before=evict)
    evict()
    rate = sum(path.stat().st_size for path in files) / our_time / 1e9
    ratios = "".join(f", {taken / our_time:.2f}x {peer}" for peer, taken in zip(present, their_times, strict=True))
    print(f"{what}: {rate:.1f} GB/s in {peak_mib(ours):.0f} MiB{ratios}", flush=True)


def uncached(inputs: Inputs) -> None:
    file = inputs.file
    peers = {
        "dd": f"dd if={file} of=/dev/null bs=4M iflag=direct",
        "b3sum": f"b3sum {file}",
        "k12sum": f"k12sum {file}",
    }
    race_uncached("an uncached file", [file], f"hopsum {file}", peers)
    with daemon(inputs) as server:
        race_uncached(
            "the same, --on-server", [file], f"hopsum {server} --on-server {file}", {"hopsum": f"hopsum {file}"}
        )
    for count, size in (640, 3_000_000), (6400, 100_000):
        folder = inputs.scratch / "uncached"
        folder.mkdir()
        files = [folder / str(name) for name in range(count)]
        for path in files:
            path.write_bytes(random.randbytes(size))
        os.sync()
        sixteen = f"find {folder} -type f | xargs -P16 -n40 b3sum"
        race_uncached(f"{count} uncached files of {size:,} bytes", files, f"hopsum -r {folder}", {"b3sum": sixteen})
        with daemon(inputs) as server:
            race_uncached(
                "the same, --on-server",
                files,
                f"hopsum {server} --on-server -r {folder}",
                {"hopsum": f"hopsum -r {folder}"},
            )
        shutil.rmtree(folder)


def small_files(inputs: Inputs) -> None:
    generator = random.Random(1)
    pool = generator.randbytes(MIB)
    million, tenth = inputs.scratch / "files", inputs.scratch / "files/0"
    for folder in range(1000):
        path = million / str(folder // 100) / str(folder)
        path.mkdir(parents=True)
        for name in range(1000):
            start = generator.randrange(MIB - 8000)
            (path / str(name)).write_bytes(pool[start : start + generator.randrange(8000)])
    os.sync()
    ours = f"hopsum -r {tenth}"
    race("100,000 small files, against b3sum", ours, f"find {tenth} -type f -print0 | xargs -0 b3sum", "b3sum", 3)
    race("100,000 small files, against rhash", ours, f"rhash -r --sha256 {tenth}", "rhash", 3)
    race("100,000 small files, against hashdeep", ours, f"hashdeep -c sha256 -r {tenth}", "hashdeep", 1)
    with daemon(inputs) as server:
        race("100,000 small files --on-server, against in-process", f"{ours} {server} --on-server", ours)
    names = sum(len(str(path.relative_to(tenth))) for path in tenth.rglob("*"))
    wire = (loopback_bytes(inputs, f"{ours} --on-server") - names) / 100_000
    print(f"bytes on the wire for each, beyond its name: {wire:.0f}")
    race("100,000 small files, against a million", ours, f"hopsum -r {million}", runs=3)
    print(f"peak memory for a million: {peak_mib(f'hopsum -r {million}'):.1f} MiB")
    shutil.rmtree(million)


def images(inputs: Inputs) -> None:
    image, holes = inputs.scratch / "image", inputs.scratch / "holes"
    with image.open("wb") as file:
        for offset in range(0, 16 * GIB, 100 * MIB):
            file.seek(offset)
            file.write(random.randbytes(MIB))
        file.truncate(16 * GIB)
    race("a 16 GiB image with 1% data, against k12sum", f"hopsum {image}", f"k12sum {image}", "k12sum", 5)
    output(f"truncate -s 1T {holes}")
    hole_rate = 1024 * GIB / seconds(f"hopsum {holes}", runs=3)[0]
    sponge = "hopsum-micro --benchmark_filter=turboshake128/1048576 --benchmark_repetitions=5 --benchmark_format=json"
    sponge_rate = statistics.median(run["bytes_per_second"] for run in json.loads(output(sponge))["benchmarks"][:5])
    print(f"1 TiB of holes, against one sponge: {hole_rate / sponge_rate:.0f}x ({hole_rate / 1e9:.0f} GB/s)")


def duplicates(inputs: Inputs) -> None:
    def by_content(groups: list[list[str]]) -> set[frozenset[int]]:
        inodes = (frozenset(os.stat(path).st_ino for path in group) for group in groups)
        return {group for group in inodes if len(group) > 1}

    ours = f"hopsum-dedup find --json {inputs.tree}"
    found = by_content([json.loads(line)["paths"] for line in output(ours).splitlines()])
    print(f"{output(f'find {inputs.tree} -type f | wc -l').strip()} files, {len(found)} groups")
    peers = {"jdupes": "jdupes -rq", "fclones": "fclones group --hidden --no-ignore -f fdupes"}
    for peer, command in peers.items():
        race(f"find, against {peer}", ours, f"{command} {inputs.tree}", peer, 3)
        if shutil.which(peer):
            theirs = by_content([group.splitlines() for group in output(f"{command} {inputs.tree}").split("\n\n")])
            print(f"the same groups as {peer}: {found == theirs}")
    index = f"hopsum-dedup index {inputs.tree} --index {inputs.scratch}/index"
    race("index of an unchanged tree, against du", index, f"du -s {inputs.tree}")
    print(output(index), end="")


WORKLOADS: dict[str, Callable[[Inputs], None]] = {
    "file": one_file,
    "uncached": uncached,
    "small-files": small_files,
    "images": images,
    "duplicates": duplicates,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--file", type=Path, help="by default, 1 GiB of random data")
    parser.add_argument("--tree", type=Path, default=Path("/usr"))
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(WORKLOADS))
    arguments = parser.parse_args()
    use_built_programs()
    with tempfile.TemporaryDirectory() as folder:
        # The file goes by a link with a plain name, which is safe in a shell command.
        inputs = Inputs(Path(folder), Path(folder, "file"), shlex.quote(str(arguments.tree.resolve())))
        if arguments.file:
            inputs.file.symlink_to(arguments.file.resolve())
        else:
            output(f"head -c {GIB} /dev/urandom >{inputs.file}; sync")
        for name in arguments.workloads or WORKLOADS:
            WORKLOADS[name](inputs)


if __name__ == "__main__":
    main()
