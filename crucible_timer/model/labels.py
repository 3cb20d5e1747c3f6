"""Short names for cases: the operation, and the parameters that vary among the cases at hand."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol

from crucible_timer.model.case import case_name

LONGEST_NAME = 60  # in a history, a shorter one is shown as it is, whatever cases are added
_WIDTH = 48  # a longer label keeps only the parameters that tell it from the others
_AFFIXES = re.compile(
    r"^((time|test|bench|benchmark|run|speed)_)+|^Time(?=[A-Z])|_(bench|benchmark)$"
)
_GENERIC = re.compile(
    r"(_?(bench(mark)?s?|scripts?|tests?|suite|perf|performance|run|speed|main|time|fn))+",
    re.IGNORECASE,
)
_QUALIFIER = re.compile(r"\d+|call\d*|warm")  # it means something only after another part
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)
_KEYED = re.compile(r"((?:[^\W\d]\w*=)+)(.*)", re.DOTALL)
_SPEAKS_FOR_ITSELF = re.compile(r"(?!(True|False|None)$)[^\W\d][\w.+-]{2,}")


class Named(Protocol):
    """A case, or its verdict."""

    @property
    def name(self) -> str: ...
    @property
    def benchmark(self) -> str: ...
    @property
    def params(self) -> tuple[str, ...]: ...
    @property
    def param_names(self) -> tuple[str, ...]: ...


class Listed(NamedTuple):
    """A case of which only the name is known."""

    name: str
    benchmark: str
    params: tuple[str, ...]
    param_names: tuple[str, ...]


class Parameter(NamedTuple):
    """One of a case's parameters. Its key is empty if it has no name."""

    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}" if self.key else self.value


class Labels(NamedTuple):
    """The labels of some cases, and what they leave out."""

    by_name: dict[str, str]  # no two are equal
    shared: tuple[str, ...]  # the parameters that every case has, and that no label shows


# A case's parameters, by their key and by how many of that key come before.
_Row = dict[tuple[str, int], Parameter]


def labels_of(cases: Iterable[Named]) -> Labels:
    """Label these cases. One whose label would not be unique keeps its name."""
    groups: dict[str, dict[str, _Row]] = defaultdict(dict)
    labels = {}
    endings = {}  # such as an environment's name
    for case in cases:
        stored = case_name(case.benchmark, case.params)
        labels[case.name] = case.name
        if case.benchmark and case.name.startswith(stored):
            endings[case.name] = case.name.removeprefix(stored)
            groups[case.benchmark][case.name] = _row(case.params, case.param_names)
    rows = [row for group in groups.values() for row in group.values()]
    first = rows[0] if rows else {}
    shared = {at: one for at, one in first.items() if all(row.get(at) == one for row in rows)}
    if len(rows) == 1 and len(", ".join(map(str, first.values()))) <= _WIDTH:
        shared = {}
    for benchmark, operation in _operations(list(groups)).items():
        for name, text in _texts(groups[benchmark], shared, operation).items():
            labels[name] = f"{operation} {text}".rstrip() + endings[name]
    counts = Counter([*labels.values(), *(name for name in labels if labels[name] != name)])
    once = {one.value if _is_a_word(one) else one: one for one in reversed(shared.values())}
    return Labels(
        {name: label if counts[label] == 1 else name for name, label in labels.items()},
        tuple(str(one) for one in dict.fromkeys(shared.values()) if one in once.values()),
    )


def words_of(name: str, param_names: Sequence[str]) -> set[str]:
    """Every word that a label of this case can have, whichever cases stand beside it."""
    benchmark, _, values = name.partition("(")
    parameters = _row([values.rpartition(")")[0]] if values else [], param_names).values()
    texts = [text for one in parameters for text in (str(one), one.value)]
    parts = [*_parts(benchmark), *split_outside_brackets(benchmark, ".")]
    return {word for text in (*parts, *texts) for word in split_outside_brackets(text, ", ")}


def split_outside_brackets(text: str, separators: str) -> list[str]:
    """Split the text at each of these characters, unless that is in brackets or quotes."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("(", "[", "{", "<")) - (token in (")", "]", "}", ">"))
        if depth <= 0 and token in separators:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def _row(params: Sequence[str], param_names: Sequence[str]) -> _Row:
    """Parse a case's parameters. One axis of a script's benchmark may hold several."""
    values = split_outside_brackets(", ".join(params), ",")
    keys = split_outside_brackets(", ".join(param_names), ",")
    row, seen = {}, Counter[str]()
    for key, value in zip(
        keys if len(keys) == len(values) else [""] * len(values), values, strict=True
    ):
        if keyed := _KEYED.fullmatch(value):
            key, value = keyed[1][:-1], keyed[2]
        key = "" if re.fullmatch(r"param\d+", key) else key  # asv's name for an unnamed one
        if quoted := re.fullmatch(r"'([^\W\d][\w.+/-]*)'", value):
            value = quoted[1]
        elif value[:1] in ("(", "["):
            value = value.replace(", ", ",")
        row[key, seen[key]] = Parameter(key, value.removeprefix("torch."))
        seen[key] += 1
    # As a Timer's sub_label may spell out another parameter.
    said = {repr(str(one)) for one in row.values() if one.key}
    return {at: one for at, one in row.items() if one.value not in said}


def _texts(rows: Mapping[str, _Row], shared: _Row, operation: str) -> dict[str, str]:
    """The parameters of one benchmark's cases, as their labels give them."""
    places = dict.fromkeys(at for row in rows.values() for at in row if at not in shared)
    columns = {
        at: tuple(row[at].value if at in row else "" for row in rows.values()) for at in places
    }
    # A script hands one value on under several names.
    firsts = {columns[at] if len(set(columns[at])) > 1 else at: at for at in reversed(places)}
    # A value that repeats a word of the operation is left out, or named by its key if it varies.
    said = {word for word in operation.lower().split(".") if _SPEAKS_FOR_ITSELF.fullmatch(word)}
    kept = [
        at
        for at in places
        if at in firsts.values() and not said.issuperset(map(str.lower, columns[at]))
    ]
    owners = Counter(value for at in kept for value in set(columns[at]))

    def text(one: Parameter) -> str:
        if not _is_a_word(one):
            return str(one)
        if one.value.lower() in said:
            return str(one) if one.key else ""
        return one.value if owners[one.value] == 1 else str(one)

    def texts(some: Sequence[tuple[str, int]]) -> list[str]:
        return [
            ", ".join(filter(None, (text(row[at]) for at in some if at in row)))
            for row in rows.values()
        ]

    distinct, width = len(set(texts(kept))), _WIDTH - len(operation)
    for at in sorted(kept, key=lambda at: (len(set(columns[at])) > 1, -kept.index(at))):
        fewer = [other for other in kept if other != at]
        if max(map(len, texts(kept))) > width and len(set(texts(fewer))) == distinct:
            kept = fewer
    return dict(zip(rows, texts(kept), strict=True))


def _is_a_word(parameter: Parameter) -> bool:
    return bool(_SPEAKS_FOR_ITSELF.fullmatch(parameter.value))


def _operations(benchmarks: Sequence[str]) -> dict[str, str]:
    """Each benchmark's name, less its generic words and the beginning that all have."""
    programs = {name.partition("::")[0] for name in benchmarks if "::" in name}
    parts = {}
    for name in benchmarks:
        program, _, kernel = name.partition("::")
        is_program = program in programs or " " in re.sub(r"\[.*\]", "", name)
        parts[name] = (
            [kernel if kernel and len(programs) == 1 else name] if is_program else _parts(name)
        )
    # A number, as from a variable `ms_50`, stays only where it tells two benchmarks apart.
    plain = {name: tuple(p for p in some if not p.isdigit()) for name, some in parts.items()}
    namesakes = Counter(plain.values())
    parts |= {name: list(some) for name, some in plain.items() if some and namesakes[some] == 1}
    while len({some[0] for some in parts.values()}) == 1 and all(
        len(some) > 1 and not _QUALIFIER.fullmatch(some[1]) for some in parts.values()
    ):
        parts = {name: some[1:] for name, some in parts.items()}
    short = {name: ".".join(some) for name, some in parts.items()}
    counts = Counter(short.values())
    return {name: one if counts[one] == 1 else name for name, one in short.items()}


def _parts(benchmark: str) -> list[str]:
    """The telling parts of a name, each once: `softmax.Softmax.time_softmax` has one."""
    given = split_outside_brackets(benchmark, ".") or [benchmark]
    parts: dict[str, str] = {}
    for part in (_AFFIXES.sub("", part) for part in given if not _GENERIC.fullmatch(part)):
        parts.setdefault(part.lower().replace("_", ""), part)
    says_something = any(not _QUALIFIER.fullmatch(part) for part in parts.values())
    return list(parts.values()) if says_something else given[-1 - len(parts) :]
