"""What a client may ask of a served model. Nothing in it is ever taken for a path."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gsp_tune.data.readers.column_encoders import encoder_class
from gsp_tune.data.readers.edge_weights import HEAVIEST
from gsp_tune.errors import GspTuneError

MOST_IDS, MOST_NODES, MOST_EDGES = 100_000, 10_000, 200_000
FORM = (
    'A request is JSON: {"ids": [ID, ...]}, or {"nodes": [{"id": ID, "features": ...}, ...], '
    '"edges": [{"source": ID, "target": ID}, ...]}. It cannot name a file or a URL.'
)
Id = Annotated[str, Field(min_length=1)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)


class Node(_Part):
    """A new node. `features` are values by name, or a list. A graph task also needs its `graph`."""

    id: Id
    features: Any = None
    graph: Id | None = None


class Edge(_Part):
    """A new edge between two ids. Without a `weight`, it has the model's mean weight."""

    source: Id
    target: Id
    weight: float | None = Field(None, ge=0, le=HEAVIEST, allow_inf_nan=False)


class Request(_Part):
    """Known `ids`, and new `nodes` and `edges`, which join the known graph unless `alone`."""

    ids: list[Id] = Field([], max_length=MOST_IDS)
    nodes: list[Node] = Field([], max_length=MOST_NODES)
    edges: list[Edge] = Field([], max_length=MOST_EDGES)
    alone: bool = False

    @staticmethod
    def is_meant_by(given: Any) -> bool:
        """Whether a Python caller gave a request, and not a dataset's path, tables or graph."""
        return isinstance(given, dict) and ("ids" in given or isinstance(given.get("nodes"), list))

    @classmethod
    def of(cls, given: Any) -> "Request":
        """Checks a request in JSON. CSV is refused, since the server would read the id 007 as 7."""
        if not isinstance(given, dict):
            raise GspTuneError(FORM)
        try:
            request = cls.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(str(part)[:60] for part in first["loc"])
            raise GspTuneError(f"{where}: {first['msg']}. {FORM}") from None
        if not (request.ids or request.nodes):
            raise GspTuneError(f"There are no ids and no nodes to answer for. {FORM}")
        return request


def features_by_name(schema: dict[str, Any] | None) -> bool:
    """Whether a model with that schema takes a node's features by name, and not as a list."""
    return schema is not None and schema["features"].get("form") in ("columns", "long")


def example_for(task: str, schema: dict[str, Any] | None, n_features: int) -> dict[str, Any]:
    """A request with two invented nodes and an edge between them."""
    recipe = schema["features"] if schema else {}
    features: Any = [1.0] + [0.0] * (n_features - 1)
    if recipe.get("form") == "long":
        features = {recipe["names"][0]: 1.0}
    elif recipe.get("form") == "columns":
        features = {step["name"]: encoder_class(step).example(step) for step in recipe["columns"]}
    graph = {"graph": "example"} if task == "graph" else {}
    nodes = [{"id": f"example-{i}", "features": features, **graph} for i in (1, 2)]
    return {
        "nodes": nodes,
        "edges": [{"source": "example-1", "target": "example-2"}],
        "alone": True,
    }
