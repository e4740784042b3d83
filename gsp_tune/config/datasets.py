"""What a `dataset` mapping may say. Light to import, so that a space is checked quickly."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from gsp_tune.config.catalog import Benchmark, benchmark_named
from gsp_tune.errors import GspTuneError, suggestion

TABLE_KEYS = ("nodes", "edges", "features", "graphs")
FILE_KEYS = ("data", *TABLE_KEYS)
COLUMN_KEYS = ("id", "label", "split", "graph", "source", "target", "weight")
NO_WEIGHT = "none"
OWN_FILES = ("[Nn]odes.*", "*.npz", "*.graphml*", "*.gml*", "*.gexf*", "*.mat", "*.xlsx")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _name(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("YAML reads words such as no and on as true or false. Put it in quotes")
    return "null" if value is None else str(value) if isinstance(value, int | float) else value


def _weight(value: Any) -> Any:
    return NO_WEIGHT if str(value).casefold() in (NO_WEIGHT, "false") else _name(value)


def _separator(text: str) -> str:
    separator = SEPARATOR_NAMES.get(text.casefold(), text)
    if len(separator.encode()) != 1 or separator in '"\r\n':
        raise ValueError("it takes one ASCII character, or tab, space, comma or semicolon")
    return separator


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f"'{name}' is unknown. Try cp1252 or utf-16") from None
    return name


Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[
    list[Name], BeforeValidator(lambda v: list(v) if isinstance(v, list | tuple | set) else [v])
]


class DatasetKeys(BaseModel):
    """The files of a dataset, and what reading them cannot be sure of."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    data: Any = None
    """A folder, file or graph object that holds the whole dataset, in place of the tables."""
    nodes: Any = None
    edges: Any = None
    features: Any = None
    graphs: Any = None

    nodes_sheet: Name | None = None
    edges_sheet: Name | None = None
    features_sheet: Name | None = None
    graphs_sheet: Name | None = None

    id: Name | None = None
    label: Name | None = None
    split: Name | None = None
    graph: Name | None = None
    source: Name | None = None
    target: Name | None = None
    weight: Annotated[str, BeforeValidator(_weight)] | None = None

    unlabelled: Names | None = None
    ignore: Names = []
    categorical: Names = []
    numeric: Names = []
    text: Names = []
    dangling: Literal["stop", "drop"] = "stop"
    missing_ids: Literal["stop", "drop"] = "stop"

    separator: Annotated[str, AfterValidator(_separator)] | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None

    @classmethod
    def of(cls, given: Mapping[Any, Any]) -> "DatasetKeys":
        """From a mapping as the user wrote it. A key that is null is not set."""
        for name in given.keys() - cls.model_fields.keys():
            hint = suggestion(str(name), cls.model_fields)
            raise GspTuneError(f"'{name}' is not a key of a dataset. {hint}")
        given = {name: value for name, value in given.items() if value is not None}
        tables = given.keys() & TABLE_KEYS
        if tables if "data" in given else not tables >= {"nodes", "edges"}:
            raise GspTuneError(
                "A dataset's mapping needs both nodes and edges, or in their place data: "
                "a folder or file that holds it all."
            )
        try:
            return cls(**given)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ").replace("Input", "it")
            raise GspTuneError(f"The dataset's key {first['loc'][0]}: {problem}.") from error

    @property
    def given(self) -> dict[str, Any]:
        """The keys that are set."""
        return {name: value for name, value in self if name in self.model_fields_set}

    @property
    def sheets(self) -> dict[str, str]:
        """By table, the sheet of a workbook that a key names for it."""
        return {table: name for table in TABLE_KEYS if (name := getattr(self, f"{table}_sheet"))}

    def allow_only(self, allowed: tuple[str, ...], what: object) -> None:
        """Refuse a key that would have no effect on this kind of data."""
        for name in self.given.keys() - {"data", *allowed}:
            raise GspTuneError(f"dataset.{name} does not apply to {what}. Remove it.")


def benchmark_meant(name: Any, folder: Path = Path()) -> Benchmark | None:
    """The benchmark that a user means by `name`. A folder of that name, in `folder` or in the
    working directory, goes first if it holds the user's own tables or graph file."""
    benchmark = benchmark_named(name)
    if benchmark is None:
        return None
    candidates = (folder / name, Path(name))
    if any(any(candidate.glob(pattern)) for candidate in candidates for pattern in OWN_FILES):
        return None
    return benchmark


def dataset_name(spec: str | PurePath | Mapping[str, Any]) -> str:
    """What tables call a dataset: the last part of its path, and its label column if one is set."""
    if not isinstance(spec, Mapping):
        return PurePath(spec).name.removesuffix(".safetensors")
    if spec.get("data") is not None:
        name = dataset_name(spec["data"])
    else:
        nodes = PurePath(spec["nodes"])
        name = nodes.parent.name if nodes.name.casefold().startswith("nodes.") else nodes.stem
    return f"{name}.{spec['label']}" if "label" in spec else name
