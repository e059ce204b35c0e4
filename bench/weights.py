"""Races hopsum.check_weights against loading the checkpoint with safetensors and comparing with torch.equal.

./dev exec scripts/python-env python bench/weights.py [--layers N] [--rounds N] [--device cuda] [--folder DIR]

The model has the tensors of a Llama that is 2,048 wide. Its checkpoint is in the page cache.
"""

import argparse
import re
import subprocess
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from python_native import least_seconds, show, timed

import hopsum

torch, safetensors = import_module("torch"), import_module("safetensors.torch")

WIDTH = 2048
LAYER = {"q": (WIDTH, WIDTH), "k": (512, WIDTH), "v": (512, WIDTH), "o": (WIDTH, WIDTH), "norm": (WIDTH,)}
LAYER |= {"gate": (5632, WIDTH), "up": (5632, WIDTH), "down": (WIDTH, 5632)}
# The stored type, and the types that it is loaded as.
TYPES = {"bfloat16": ["bfloat16", "float32", "float16"], "float32": ["float32", "bfloat16", "float16"]}


def compare_with_torch(model: dict[str, Any], load: Callable[[str], Any]) -> None:
    if not all(torch.equal(load(name).to(tensor.dtype), tensor) for name, tensor in model.items()):
        raise SystemExit("the model is not its checkpoint")


def extra_mebibytes(work: Callable[[], object]) -> int:
    """How far the process's peak of resident memory rises above what it holds now."""

    def status(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) >> 10

    hopsum.release()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = status("VmRSS")
    work()
    return status("VmHWM") - before


def race(name: str, model: dict[str, Any], checkpoint: Path, ours: Path, aim: str, options: argparse.Namespace) -> None:
    memory = extra_mebibytes(lambda: hopsum.check_weights(model, ours))
    # The peer is the faster of loading the whole file and loading one tensor at a time.
    seconds, *theirs = least_seconds(
        timed(lambda: hopsum.check_weights(model, ours)),
        timed(lambda: compare_with_torch(model, safetensors.load_file(checkpoint, options.device).pop)),
        timed(lambda: compare_with_torch(model, safetensors.safe_open(checkpoint, "pt", options.device).get_tensor)),
        rounds=options.rounds,
    )
    size = checkpoint.stat().st_size
    show(f"{name}, {size / 1e9:.2f} GB, {memory} MiB more memory", size, seconds, "torch.equal", min(theirs), aim)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--layers", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--device", default="cpu", help="where the model is loaded")
    parser.add_argument("--folder", type=Path, help="where the checkpoints are written")
    options = parser.parse_args()
    shapes = {f"layers.{index}.{name}": shape for index in range(options.layers) for name, shape in LAYER.items()}
    weights = {name: torch.rand(shape) - 0.5 for name, shape in (shapes | {"embedding": (32_000, WIDTH)}).items()}
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for stored_type, loaded_types in TYPES.items():
            checkpoint, saved = Path(folder, f"{stored_type}.safetensors"), Path(folder, f"{stored_type}.k12")
            stored = {name: tensor.to(getattr(torch, stored_type)) for name, tensor in weights.items()}
            safetensors.save_file(stored, checkpoint)
            subprocess.run(["sync", checkpoint], check=True)
            subprocess.run(["hopsum", "--tensors", checkpoint, "-o", saved], check=True)
            for kind in loaded_types:
                model = {name: tensor.to(options.device, getattr(torch, kind)) for name, tensor in stored.items()}
                if kind == stored_type:
                    race(f"{kind} as stored", model, checkpoint, checkpoint, "0.8", options)
                    race(f"{kind} with a saved list", model, checkpoint, saved, "1.5", options)
                else:
                    race(f"{stored_type} cast to {kind}", model, checkpoint, checkpoint, "1", options)


if __name__ == "__main__":
    main()
