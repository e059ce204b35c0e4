"""The renamings that transformers recorded in a model as it loaded it."""

from collections.abc import Collection, Iterator
from importlib import import_module
from typing import Any

from hopsum._weights.renaming import numbers_in


def recorded_names(model: Any, loaded: Collection[str], stored: Collection[str]) -> dict[str, str]:
    """Gives each name's stored spelling. The path of any wrappers around the model stays in front of it."""
    recorded: dict[str, str] = {}
    for path, module in model.named_modules():
        if vars(module).get("_weight_conversions") is not None:  # getattr would see through torch.compile's wrapper
            prefix = f"{path}." if path else ""
            names = [name.removeprefix(prefix) for name in loaded if name.startswith(prefix)]
            recorded |= {prefix + name: prefix + spelling for name, spelling in _spellings(module, names, stored)}
    return recorded


def _spellings(model: Any, names: list[str], stored: Collection[str]) -> Iterator[tuple[str, str]]:
    renaming = import_module("transformers.core_model_loading").WeightRenaming
    steps = [each.reverse_transform() for each in reversed(model._weight_conversions) if isinstance(each, renaming)]
    # The rules work out any other prefix, but never one with a number, such as "wav2vec2.".
    base = f"{model.base_model_prefix}." if numbers_in(model.base_model_prefix) else ""
    for name in sorted(names):  # some steps depend on this order
        spelling = name
        for step in steps:
            spelling, _ = step.rename_source_key(spelling)
        choices = spelling, base + spelling, spelling.removeprefix(base)
        yield name, next((each for each in choices if each in stored), spelling)
