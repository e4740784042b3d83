"""The keys of a `dataset` mapping. This imports little, so that a space is checked quickly."""

from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from gsp_tune.config.catalog import Benchmark, benchmark_named
from gsp_tune.errors import GspTuneError, suggestion

TABLE_KEYS = ("nodes", "edges", "features", "graphs")
FILE_KEYS = ("data", *TABLE_KEYS)
COLUMN_KEYS = ("id", "label", "split", "graph", "source", "target", "weight")
NO_WEIGHT = "none"
OWN_FILES = ("[Nn]odes.*", "*.npz", "*.graphml*", "*.gml*", "*.gexf*", "*.mat", "*.xlsx")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _name(value: Any) -> Any:
    """A header or label as text, where YAML has read it as a number or as null."""
    if isinstance(value, bool):
        raise ValueError("YAML reads words such as no and on as true or false. Put it in quotes")
    if value is None:
        return "null"
    return str(value) if isinstance(value, int | float) else value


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


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set) else [value]


def _described(classes: Any) -> Any:
    """Each class with its description. In a list, a class is described by its name."""
    if not isinstance(classes, Mapping | list | tuple) or len(classes) < 2:
        raise ValueError("it takes two or more classes, as [a, b] or as {a: text, b: text}")
    if isinstance(classes, Mapping):
        pairs = [(name, text or name) for name, text in classes.items()]
    else:
        pairs = [(name, name) for name in classes]
    if not all(
        isinstance(_name(part), str) and str(part).strip() for pair in pairs for part in pair
    ):
        raise ValueError("each class needs a name, and a description has to be plain text")
    described = {_name(name).strip(): _name(text) for name, text in pairs}
    if len({name.casefold() for name in described}) < len(pairs):
        raise ValueError("it lists a class twice")
    return described


def _key(default: Any, help: str) -> Any:
    return Field(default, description=help)


Name = Annotated[str, BeforeValidator(_name)]
Names = Annotated[list[Name], BeforeValidator(_as_list)]


class DatasetKeys(BaseModel):
    """Where a dataset's files are, and how to read what they leave in doubt.

    A key that names a column takes its header, or its number from 1.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    data: Any = _key(None, "Names a folder, file or graph object that holds the whole dataset.")
    nodes: Any = _key(None, "Names the table that has a row for each node.")
    edges: Any = _key(None, "Names the table that has a row for each edge.")
    features: Any = _key(None, "Names a file of features, which replace the nodes' own columns.")
    graphs: Any = _key(None, "Names the table that has a row for each graph, to classify graphs.")
    labels: Annotated[list[Any], BeforeValidator(_as_list)] = _key(
        [], "Names a table of ids and labels, or lists several. They add to the data's own labels."
    )

    nodes_sheet: Name | None = _key(None, "Names the workbook's sheet of nodes.")
    edges_sheet: Name | None = _key(None, "Names the workbook's sheet of edges.")
    features_sheet: Name | None = _key(None, "Names the workbook's sheet of features.")
    graphs_sheet: Name | None = _key(None, "Names the workbook's sheet of graphs.")

    id: Name | None = _key(None, "Names the column of ids.")
    label: Name | None = _key(None, "Names the column of classes to predict.")
    split: Name | None = _key(None, "Names the column that says `train`, `val` or `test`.")
    graph: Name | None = _key(None, "Names the column that says which graph a node belongs to.")
    source: Name | None = _key(None, "Names the column of the nodes that edges start from.")
    target: Name | None = _key(None, "Names the column of the nodes that edges lead to.")
    weight: Annotated[str, BeforeValidator(_weight)] | None = _key(
        None, "Names the column of edge weights. With `none`, edges are read without weights."
    )

    unlabelled: Names | None = _key(
        None, "Lists the labels that mean unknown. With `[]`, every label is a class."
    )
    ignore: Names = _key([], "Lists columns to leave out.")
    categorical: Names = _key(
        [], "Lists columns that hold categories, tags or classes, whatever they look like."
    )
    numeric: Names = _key(
        [], "Lists columns that hold numbers, vectors or dates, whatever they look like."
    )
    text: Names = _key([], "Lists columns that hold free text, whatever they look like.")
    text_model: str | None = _key(
        None,
        "Names a sentence-transformers model that embeds the text: a folder, or `NAME` or "
        "`NAME@REVISION` on the Hugging Face hub.",
    )
    classes: Annotated[dict[str, str], BeforeValidator(_described)] | None = _key(
        None, "Lists all classes, with or without labels, or maps each to a description."
    )
    several_labels: Literal["stop", "drop"] = _key(
        "stop", "Says what happens at a row of a label matrix with several: `stop`, or `drop` them."
    )
    dangling: Literal["stop", "drop"] = _key(
        "stop", "Says what happens at an edge that names an unknown node: `stop`, or `drop` it."
    )
    missing_ids: Literal["stop", "drop"] = _key(
        "stop", "Says what happens at a row whose id is blank or `NA`: `stop`, or `drop` it."
    )

    separator: Annotated[str, AfterValidator(_separator)] | None = _key(
        None, "Sets what separates cells: one character, or `tab`, `space`, `comma` or `semicolon`."
    )
    decimal: Literal[".", ","] | None = _key(None, "Sets the decimal mark: `.` or `,`.")
    dates: Literal["dmy", "mdy", "ymd"] | None = _key(
        None, "Sets the order of day, month and year in `01/02/03`: `dmy`, `mdy` or `ymd`."
    )
    encoding: Annotated[str, AfterValidator(_encoding)] | None = _key(
        None, "Sets the encoding of text files that are not UTF-8, such as `cp1252` or `utf-16`."
    )
    labels_encoding: Annotated[str, AfterValidator(_encoding)] | None = _key(
        None, "Sets the encoding of the files of labels, where it differs from the other files'."
    )

    @classmethod
    def of(cls, given: Mapping[Any, Any]) -> "DatasetKeys":
        """Checks a mapping as the user wrote it. A key that is null counts as not set."""
        for name in given.keys() - cls.model_fields.keys():
            hint = suggestion(str(name), cls.model_fields)
            raise GspTuneError(f"'{name}' is not a key of a dataset. {hint}")
        given = {name: value for name, value in given.items() if value is not None}
        tables = given.keys() & TABLE_KEYS
        is_valid = not tables if "data" in given else tables >= {"nodes", "edges"}
        if not is_valid:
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
        """For each table whose sheet a key names, that sheet's name."""
        return {table: name for table in TABLE_KEYS if (name := getattr(self, f"{table}_sheet"))}

    def allow_only(self, allowed: tuple[str, ...], what: object) -> None:
        """Raises at a key that would have no effect on this kind of data."""
        for name in self.given.keys() - {"data", "classes", "labels", "labels_encoding", *allowed}:
            raise GspTuneError(f"dataset.{name} does not apply to {what}. Remove it.")


def sources_in(mapping: Mapping[str, Any]) -> list[Any]:
    """The paths or objects from which a dataset's mapping is read."""
    sources = [*(mapping.get(key) for key in FILE_KEYS), *_as_list(mapping.get("labels"))]
    return [source for source in sources if source is not None]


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
