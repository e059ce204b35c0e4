"""Works out how a loader renamed tensors. It sees only names, so that it cannot explain away two swapped layers."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple


def numbers_in(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\d+", name))


class Rule(NamedTuple):
    """Turns a loaded name into a stored one. It adds or strips a prefix, or replaces or drops a part between dots."""

    loaded: str
    stored: str
    is_prefix: bool = False

    def spellings(self, name: str) -> list[str]:
        if self.is_prefix:
            return [self.stored + name.removeprefix(self.loaded)] if name.startswith(self.loaded) else []
        if not self.stored:
            return [name.replace(f".{self.loaded}.", ".")]
        return [before + self.stored + after for before, part, after in _parts(name) if part == self.loaded]

    def __str__(self) -> str:
        if self.is_prefix:
            return f"the loader {'added' if self.loaded else 'stripped'} the prefix {self.loaded or self.stored!r}"
        if not self.stored:
            return f"a wrapper added the part {self.loaded!r}"
        return f"the loader renamed {self.stored!r} to {self.loaded!r}"


# A norm's two tensors lie side by side, so by their names alone either could be the other.
_NORM_NAMES = ("weight", "gamma"), ("bias", "beta")
_KNOWN_RULES = [Rule(*names) for pair in _NORM_NAMES for names in (pair, pair[::-1])]
# torch.compile, activation checkpointing and PEFT keep the layer that they wrap under these names.
_KNOWN_RULES += [Rule(part, "") for part in ("_orig_mod", "_checkpoint_wrapped_module", "base_layer")]
_MIN_NAMES_FOR_A_PART = 2


class Route(NamedTuple):
    """How a loaded name got a spelling."""

    is_renamed: bool  # by the caller
    is_recorded: bool = False  # by transformers
    rules: tuple[Rule, ...] = ()

    @property
    def cost(self) -> tuple[bool, int]:
        return not self.is_renamed, self.is_recorded + len(self.rules)

    @property
    def steps(self) -> list[str]:
        given = ["renamed by rename="] * self.is_renamed + ["renamed as transformers recorded"] * self.is_recorded
        return [*given, *map(str, self.rules)]

    @property
    def has_prefix(self) -> bool:
        return any(rule.is_prefix for rule in self.rules)


class Renaming:
    """Pairs loaded names with stored ones. The `passive` names follow the rules that the others show."""

    def __init__(
        self,
        names: Iterable[str],
        passive: Collection[str],
        stored: Collection[str],
        rename: Callable[[str], str],
        recorded: Mapping[str, str],
    ) -> None:
        self.pairs: dict[str, tuple[str, Route]] = {}
        self.ambiguous: dict[str, str] = {}  # with the reason
        self._stored, self._passive = stored, passive
        self._taken: set[str] = set()  # the caller's renaming takes no name, so it may give two tensors the same one
        self._pending = {name: _first_spellings(name, rename(name), recorded.get(name, name)) for name in names}
        self._settle()
        stored_parts = {part for name in stored for part in name.split(".")}
        for rule in _KNOWN_RULES:
            if not rule.stored or rule.stored in stored_parts:
                self._apply(rule)
        self._settle()
        while fits := self._fitting_rules():
            self._take_best_of(fits)

    def _apply(self, rule: Rule) -> None:
        for spellings in self._pending.values():
            for spelling, route in list(spellings.items()):
                for new in [] if rule.is_prefix and route.has_prefix else rule.spellings(spelling):
                    spellings.setdefault(new, route._replace(rules=(*route.rules, rule)))

    def _settle(self) -> None:
        """Pairs each name that has a stored spelling. The spellings that needed the fewest rules go first."""
        hits = defaultdict(list)
        for name, spellings in self._pending.items():
            for spelling, route in spellings.items():
                if spelling in self._stored:
                    hits[route.cost].append((name, spelling, route))
        for cost in sorted(hits):
            live = [
                (name, spelling, route)
                for name, spelling, route in hits[cost]
                if name in self._pending and (route.is_renamed or spelling not in self._taken)
            ]
            choices, takers = Counter(hit[0] for hit in live), Counter(hit[1] for hit in live)
            for name, spelling, route in live:
                self._pending.pop(name, None)
                if choices[name] > 1:
                    self.ambiguous[name] = f"the rules pair it with {spelling!r} and with another stored tensor"
                elif takers[spelling] > 1 and not route.is_renamed:
                    self.ambiguous[name] = f"the rules pair both it and another loaded tensor with {spelling!r}"
                else:
                    self.pairs[name] = spelling, route
                    self._taken.update([] if route.is_renamed else [spelling])

    def _fitting_rules(self) -> dict[Rule, set[tuple[str, str]]]:
        """Each rule that would pair more names, and those pairs."""
        unused = set(self._stored) - {spelling for spelling, _ in self.pairs.values()}
        prefixes, parts = defaultdict(list), defaultdict(list)
        for stored in unused:
            for prefix, rest in _prefixes(stored):
                prefixes[rest].append(prefix)
            for before, part, after in _parts(stored):
                parts[before, numbers_in(part), after].append(part)

        fits = defaultdict(set)
        for name in self._pending.keys() - self._passive:
            for spelling, route in self._pending[name].items():
                if not route.has_prefix:
                    for prefix in prefixes.get(spelling, ()):
                        fits[Rule("", prefix, True)].add((name, prefix + spelling))
                    for prefix, rest in _prefixes(spelling):
                        if rest in unused:
                            fits[Rule(prefix, "", True)].add((name, rest))
                for before, part, after in _parts(spelling):
                    if all(rule.stored != part for rule in route.rules):
                        for other in parts.get((before, numbers_in(part), after), ()):
                            fits[Rule(part, other)].add((name, before + other + after))
        return {rule: pairs for rule, pairs in fits.items() if rule.is_prefix or len(pairs) >= _MIN_NAMES_FOR_A_PART}

    def _take_best_of(self, fits: dict[Rule, set[tuple[str, str]]]) -> None:
        """A rule has a rival if another would pair any of its names differently, and fits at least half as many."""
        best, *others = sorted(fits, key=lambda rule: (-len(fits[rule]), rule))
        names, stored = {pair[0] for pair in fits[best]}, {pair[1] for pair in fits[best]}
        for rival in others:
            if 2 * len(fits[rival]) < len(fits[best]):
                break
            if disputed := {name for name, other in fits[rival] - fits[best] if name in names or other in stored}:
                for name in names | disputed:
                    self.ambiguous[name] = f"either {best}, or {rival}"
                    del self._pending[name]
                return
        self._apply(best)
        self._settle()


def _first_spellings(name: str, renamed: str, recorded: str) -> dict[str, Route]:
    """A name's own spellings serve if the caller's is not stored, unless the caller gave it other numbers."""
    own = {recorded: Route(False, is_recorded=True), name: Route(False)}
    given = {renamed: Route(True)} if renamed != name else {}
    return own | given if numbers_in(name) == numbers_in(renamed) else given


def _parts(name: str) -> Iterator[tuple[str, str, str]]:
    for part in re.finditer(r"[^.]+", name):
        yield name[: part.start()], part[0], name[part.end() :]


def _prefixes(name: str) -> Iterator[tuple[str, str]]:
    """Each prefix of whole parts that has no number in it, and the rest of the name."""
    for before, _, _ in _parts(name):
        if numbers_in(before):
            return
        if before:
            yield before, name.removeprefix(before)
