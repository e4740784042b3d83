"""networkx graphs, and the files that networkx reads, as tables."""

import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import networkx as nx
import pandas as pd

from gsp_tune.data.readers.formats import (
    cell_text,
    content_of,
    explaining_errors,
    from_frame,
    stem_and_suffix,
    text_of,
)
from gsp_tune.data.readers.tables import Table, folded
from gsp_tune.errors import GspTuneError


def read_graph_file(path: Path, encoding: str | None, old_rules: bool, notes: list[str]) -> Any:
    """A graph, or the list of them in a GraphML file that has several."""
    suffix = stem_and_suffix(path)[1]
    with explaining_errors(path):
        if suffix == ".gml":
            # networkx refuses a repeated edge unless the file says that it may have some.
            text = re.sub(r"\bgraph\s*\[", r"\g<0> multigraph 1 ", text_of(path, encoding), count=1)
            return _named_by_label(nx.parse_gml(text, label="id"))
        if suffix == ".gexf":
            return _without_display(nx.read_gexf(io.BytesIO(content_of(path))), path, notes)
        if suffix == ".json":
            return _from_node_link(json.loads(text_of(path, encoding)), path)
        reader = nx.GraphMLReader() if old_rules else _NestedGraphMLReader(notes)
        # The reader finds nothing in a file that names no namespace.
        root = f'<graphml xmlns="{reader.NS_GRAPHML}">'.encode()
        graphs = list(reader(string=content_of(path).replace(b"<graphml>", root, 1)))
    if not graphs:
        raise GspTuneError(f"{path} cannot be read: it holds no GraphML graph. Save it again.")
    return graphs if len(graphs) > 1 else graphs[0]


class _NestedGraphMLReader(nx.GraphMLReader):
    """Reads the graph inside any node. networkx does so only where yEd marks it as a group."""

    NOTE = "Graphs inside nodes are read as part of the whole, and those nodes stay nodes."

    def __init__(self, notes: list[str]) -> None:
        super().__init__()
        self._notes = notes

    def add_node(self, graph: nx.Graph, node: Any, *declarations: Any) -> None:
        if node.find(f"{{{self.NS_GRAPHML}}}graph") is not None:
            node.set("yfiles.foldertype", "group")
            if self.NOTE not in self._notes:
                self._notes.append(self.NOTE)
        super().add_node(graph, node, *declarations)


def _from_node_link(document: Any, path: Path) -> nx.Graph:
    fields = document if isinstance(document, dict) else {}
    edges = "links" if "links" in fields else "edges"
    if not all(isinstance(fields.get(name), list) for name in ("nodes", edges)):
        raise GspTuneError(
            f'{path} is not a node-link graph. Give it the form {{"nodes": [{{"id": "a"}}, ...], '
            '"edges": [{"source": "a", "target": "b"}, ...]}.'
        )
    # As a multigraph it keeps a repeated edge, whose weight would otherwise replace the first.
    graph = nx.node_link_graph(fields | {"multigraph": True}, directed=True, edges=edges)
    if len(graph) != len(fields["nodes"]):
        raise GspTuneError(
            f"{path} lists {len(fields['nodes']):,} nodes, but its nodes and edges name "
            f"{len(graph):,} ids. Give each node an id of its own, and use those in the edges."
        )
    return graph


def _without_display(graph: nx.Graph, path: Path, notes: list[str]) -> nx.Graph:
    """A GEXF graph without `viz`, which says how nodes are drawn.

    Its `label` is the text that is drawn, by default the id. It is a class only if nodes share it.
    """
    labels = [label for node, label in graph.nodes(data="label") if label not in (None, node)]
    are_classes = len(set(labels)) < len(labels) or len(labels) < len(graph) / 2
    if nx.get_node_attributes(graph, "viz"):
        notes.append(f"Left out of {path.name}: the nodes' positions, sizes and colours.")
    for node, attributes in graph.nodes(data=True):
        attributes.pop("viz", None)
        if (label := attributes.pop("label", None)) not in (None, node):
            attributes["label" if are_classes else "display name"] = label
    return graph


def _named_by_label(graph: nx.Graph) -> nx.Graph:
    """A GML graph with `label` as its nodes' ids, as is customary, unless nodes share labels."""
    names = nx.get_node_attributes(graph, "label")
    if len(set(map(str, names.values()))) < len(graph):
        return graph
    for _, attributes in graph.nodes(data=True):
        del attributes["label"]
    return nx.relabel_nodes(graph, {node: str(name) for node, name in names.items()})


def tables_of(source: Any, name: str) -> tuple[dict[str, Table], bool]:
    """The tables by key, and whether edges have no direction. A list of graphs is a graph task."""
    several = isinstance(source, Sequence)
    graphs: Sequence[nx.Graph] = source if several else [source]
    if len({graph.is_directed() for graph in graphs}) > 1:
        raise GspTuneError(f"Some graphs of {name} are directed and some are not. Make them alike.")
    rows: dict[str, list[dict[str, Any]]] = {"nodes": [], "edges": []}
    for number, graph in enumerate(graphs):
        if len(set(map(str, graph))) < len(graph):
            raise GspTuneError(f"Two nodes of {name} are alike as text, as 1 and '1'. Rename one.")
        in_graph = {"graph": number} if several else {}
        defaults = graph.graph.get("node_default", {})
        for node, values in graph.nodes(data=True):
            rows["nodes"].append(_row({"id": str(node)} | in_graph, defaults | values))
        defaults = graph.graph.get("edge_default", {})
        for source, target, values in graph.edges(data=True):
            # An empty cell is then an absent attribute, and not one that is None or NaN.
            values = {key: cell_text(value) or "NaN" for key, value in (defaults | values).items()}
            rows["edges"].append(
                _row({"source": str(source), "target": str(target)} | in_graph, values)
            )
        if several:
            values = {k: v for k, v in graph.graph.items() if not str(k).endswith("_default")}
            rows.setdefault("graphs", []).append(_row({"id": number}, values))
    if not rows["edges"]:
        raise GspTuneError(f"{name} has no edges. Add some.")
    tables = {}
    for table_key, table_rows in rows.items():
        frame = pd.DataFrame(table_rows, dtype=object)
        tables[table_key] = from_frame(f"the {table_key} of {name}", frame, table_key)
    return tables, not graphs[0].is_directed()


def _row(structure: dict[str, Any], attributes: dict[Any, Any]) -> dict[str, Any]:
    """Both in one row. An attribute is renamed if the structure has its name, such as `id`."""
    return structure | {
        f"{key} (attribute)" if folded(str(key)) in structure else str(key): value
        for key, value in attributes.items()
    }
