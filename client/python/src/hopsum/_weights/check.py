"""The check itself: pair the names, compare the tensors, and agree on a verdict with the other ranks."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from hopsum._dtensors import mesh_groups
from hopsum._errors import InvalidArgumentError, WeightsDifferError
from hopsum._in_process import native_path
from hopsum._ranks import Attempt, name_ranks
from hopsum._tensors import holds_its_values
from hopsum._types import AnyPath
from hopsum._weights.checkpoint import Checkpoint
from hopsum._weights.loaded import LoadedTensors, is_module, tensors_of
from hopsum._weights.names import NameOptions, Pairing, Rename, without_numbers
from hopsum._weights.recorded import recorded_names
from hopsum._weights.report import WeightProblem, WeightsReport, merge
from hopsum._weights.saved_list import SavedList, is_saved_list


def check_weights(
    model: Any,
    checkpoint: AnyPath,
    *,
    rename: Rename | None = None,
    fused: Mapping[str, Sequence[str]] | None = None,
    ignore: str | Iterable[str] | None = None,
    strict: bool = False,
    algorithm: str | None = None,
    group: object = None,
) -> WeightsReport:
    """Raises `WeightsDifferError` unless every tensor of a module or a mapping is proved equal to its stored one.

    `checkpoint` is a safetensors file, index or folder, or a list that `hopsum --tensors` saved. `algorithm` is the
    function of a list whose lines have no tags.

    `rename` turns loaded names, or parts of them, into stored ones. `fused` gives the stored tensors that were joined
    into a loaded one. `ignore` has names or patterns to leave out. With `strict`, an unused stored tensor fails too.

    If the model has DTensors, all ranks of their mesh must make the call, and each checks its own shards. With `group`,
    all ranks of that process group must.
    """
    tensors = Attempt(lambda: tensors_of(model))

    def check_here() -> tuple[WeightsReport, set[int]]:
        options, path = NameOptions(rename, fused, ignore), native_path(checkpoint)
        stored = SavedList(path, algorithm) if is_saved_list(path) else Checkpoint(path)
        report = WeightsReport(checkpoint=os.fsdecode(path))
        recorded = recorded_names(model, tensors.result(), stored.names) if is_module(model) else {}
        pairing = options.pair(tensors.result(), stored.names, recorded)
        return report, _check(tensors.result(), stored, pairing, options, strict, report)

    attempt = Attempt(check_here)
    if groups := [group] if group is not None else mesh_groups(_tensors_at_hand(model, tensors)):
        results = attempt.share(groups)
        report = merge({rank: report for rank, (report, _) in results.items()})
        mesh_ranks = set().union(*(ranks for _, ranks in results.values()))
    else:
        report, mesh_ranks = attempt.result()
    if absent := sorted(mesh_ranks - set(report.ranks)):
        raise InvalidArgumentError(f"some shards are on {name_ranks(absent)}, so give a group= that has every shard")

    if report.ok and report.bytes == 0:
        report.problems.append(WeightProblem("nothing compared", "", "the model has no data, or all of it is ignored"))
    if not report.ok:
        error = WeightsDifferError(str(report))
        error.report = report
        raise error
    return report


def _tensors_at_hand(model: Any, tensors: Attempt[Mapping[str, Any]]) -> Iterable[Any]:
    """Even a rank that could not list its tensors must find its mesh, to tell the others."""
    try:
        return tensors.result().values() if holds_its_values(tensors.result()) else []
    except Exception:
        return model.parameters() if is_module(model) else model.values() if holds_its_values(model) else []


def _check(
    tensors: Mapping[str, Any],
    stored: Checkpoint | SavedList,
    pairing: Pairing,
    options: NameOptions,
    strict: bool,
    report: WeightsReport,
) -> set[int]:
    """Fills in the report for this rank. Returns the ranks that hold the other shards."""
    names = [name for name in tensors if not options.ignores(name)]
    loaded = LoadedTensors(tensors, names)
    ties = _ties(loaded, pairing)
    parts = {
        name: pairing.stored[ties.get(name, name)]
        for name in loaded.described
        if name in pairing.stored or name in ties
    }
    found = {problem.name: problem for problem in stored.compare(loaded, parts)}

    for name in names:
        if name in loaded.unreadable:
            report.problems.append(WeightProblem("not checked", name, loaded.unreadable[name]))
        elif name not in parts:
            report.problems.append(_unpaired(name, pairing))
        elif name in found:
            report.problems.append(found[name])
        else:
            report.matched[name] = parts[name]
            if cast := stored.cast_of(loaded.described[name], parts[name]):
                report.casts[name] = cast
    report.tied = {name: twin for name, twin in ties.items() if name in report.matched}
    report.bytes = sum(each.size for each in {loaded.described[name] for name in report.matched})
    report.tensors, report.rules, report.notes = len(names), pairing.rules, stored.notes
    report.ignored = [name for name in (*tensors, *pairing.unused) if options.ignores(name)]
    report.unused = [name for name in pairing.unused if not options.ignores(name)]
    report.problems += _unused_problems(report.unused, tensors, pairing, strict)
    return loaded.mesh_ranks


def _ties(loaded: LoadedTensors, pairing: Pairing) -> dict[str, str]:
    """For each tensor that is not stored, one that is, with the same memory. Both are compared with what is stored."""
    twins = {each: name for name, each in reversed(loaded.described.items()) if name in pairing.stored}
    return {name: twins[each] for name, each in loaded.described.items() if name in pairing.tieable and each in twins}


def _unpaired(name: str, pairing: Pairing) -> WeightProblem:
    if name in pairing.ambiguous:
        return WeightProblem("ambiguous", name, f"{pairing.ambiguous[name]}; say which with rename=")
    lacked = "it" if pairing.absent[name] == [name] else " and ".join(pairing.absent[name])
    return WeightProblem("not stored", name, f"the checkpoint lacks {lacked}; see rename=, fused= and ignore=")


def _unused_problems(
    unused: list[str], loaded: Collection[str], pairing: Pairing, strict: bool
) -> Iterator[WeightProblem]:
    used = {without_numbers(part): name for name in loaded for part in (name, *pairing.stored.get(name, ()))}
    for name in unused:
        if name in loaded:
            yield WeightProblem("unused", name, "it is stored, but rename= turns the loaded name into another")
        elif similar := used.get(without_numbers(name)):
            yield WeightProblem("missing layer", name, f"it is stored but not loaded, though {similar} is")
        elif strict:
            yield WeightProblem("unused", name, "it is stored but not loaded")
