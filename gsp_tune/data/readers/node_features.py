"""The nodes' features: from their own table's columns, or from a file of features."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gsp_tune.data.graph import Features
from gsp_tune.data.language.model import LanguageModel
from gsp_tune.data.language.texts import Texts
from gsp_tune.data.readers import feature_files
from gsp_tune.data.readers.column_encoders import encoder_class
from gsp_tune.data.readers.column_encoders.base import Context, Step
from gsp_tune.data.readers.column_profile import ColumnProfile
from gsp_tune.data.readers.feature_columns import Encoded, encode_columns
from gsp_tune.data.readers.for_language_model import (
    NO_TEXT,
    advice_on,
    has_words,
    joined,
    record_of,
)
from gsp_tune.data.readers.formats import stem_and_suffix
from gsp_tune.data.readers.ids import NODE_IDS, Ids
from gsp_tune.data.readers.leaks import KnownLabels, leak_in, leak_in_matrix
from gsp_tune.data.readers.open_tables import DECLARING_KEYS, WHOLE_FILE, OpenTables
from gsp_tune.data.readers.roles import role_of
from gsp_tune.data.readers.tables import Table, folded, text_array
from gsp_tune.data.readers.text import NAMES
from gsp_tune.data.reading_log import LEFT_OUT
from gsp_tune.errors import GspTuneError
from gsp_tune.wording import counted

FORMS = {"columns": "columns", "array": "a matrix file", "long": "a long-form table"}


@dataclass(frozen=True)
class NodeFeatures:
    """The features as they were encoded. Their rows need not be in the nodes table's order."""

    encoded: Encoded
    nodes: np.ndarray
    """For each row of features, its row in the nodes table."""
    table: Table | None = None
    """The table whose columns they came from, if any, with its rows in the features' order."""

    def of_nodes(self, wanted: np.ndarray) -> Features | None:
        """The features in the `wanted` order, which lists every row of the nodes table."""
        features = self.encoded.features
        rows = np.argsort(self.nodes)[wanted]
        if features is None or (np.diff(rows) > 0).all():
            return features
        return features[rows]

    def texts(
        self, tables: OpenTables, language_model: LanguageModel, wanted: np.ndarray
    ) -> tuple[Texts, dict[str, Any]]:
        """What a text model reads, in the `wanted` order, and a schema's record of that."""
        if self.table is None:
            raise GspTuneError(NO_TEXT)
        if not (record := tables.model.recorded("text_model")):
            steps = self.encoded.recipe["columns"]
            headers = [step["name"] for step in steps if step["role"] == "text"]
            record = record_of(self.table, headers, language_model, tables.reading.notes)
        strings = joined(self.table, record["columns"])
        return Texts(language_model, strings[np.argsort(self.nodes)[wanted]]), record

    def leak(
        self,
        tables: OpenTables,
        labels: np.ndarray,
        classes: list[str],
        parts: np.ndarray | None,
        unlabelled: np.ndarray,
        graph_of_node: np.ndarray | None,
    ) -> str:
        """Why the features must not be trained on; empty if they may be.

        `unlabelled` marks the items that are to be predicted.
        """
        items = self.nodes if graph_of_node is None else graph_of_node[self.nodes]
        known = KnownLabels(labels, classes, parts, items)
        encoded, table = self.encoded, self.table
        if table is None:
            if encoded.features is None or WHOLE_FILE in tables.keys.numeric:
                return ""
            where = "the file of features"
            return leak_in_matrix(encoded.features, encoded.names, known, where, WHOLE_FILE)
        is_text = {
            table.require(step["name"]): encoder_class(step).declared_by == "text"
            for step in encoded.recipe["columns"]
        }
        blocks = {table.require(name): block for name, block in encoded.multivalued.items()}
        vouched = tables.listed_in(table, *DECLARING_KEYS)
        return leak_in(table, is_text, blocks, vouched, known, unlabelled[items])


class FeatureReader:
    """Gives the columns that are still free their roles as features, and encodes them."""

    def __init__(self, tables: OpenTables) -> None:
        self._tables, self._keys, self._reading = tables, tables.keys, tables.reading
        self._recipe = tables.recipe

    def read(self, nodes: Ids) -> NodeFeatures:
        """Reads the features of these nodes, from `dataset.features` or else from their own table.

        Roles, words and scales are learned from the rows in the order of their ids, so that the
        order in the file changes none of them.
        """
        source, n_nodes, reading = self._keys.features, len(nodes.table), self._reading
        suffix = stem_and_suffix(Path(source))[1] if isinstance(source, str | Path) else ""
        order = np.arange(n_nodes)
        if suffix in feature_files.MATRICES:
            encoded = feature_files.from_matrix(Path(source), n_nodes, self._recipe_for("array"))
            reading.add(Path(source).name, "matrix", "features", "a row for each node")
            return NodeFeatures(encoded, order)
        if not self._tables.model.old_rules:
            order, nodes = nodes.order, nodes.in_order()
        if source is None:
            return self._from_columns("nodes", nodes.table, nodes, order)
        if suffix == ".json":
            source = feature_files.from_json(Path(source), self._keys.encoding)
        table, column = self._tables.with_ids("features", NODE_IDS, nodes.values, source)
        graph = None if nodes.graph is None else self._tables.take_named("features", "graph")
        rows = nodes.require(table, column, graph)
        others = [other for other in self._tables.free("features") if table.headers[other]]
        if columns := feature_files.long_columns(table, others, rows):
            why = "long form: a row for each node and feature"
            for taken, role in zip(columns, ("features", "feature values"), strict=False):
                self._tables.take("features", taken, role, why)
            encoded = feature_files.from_long_form(
                table, rows, columns, n_nodes, self._keys.decimal, self._recipe_for("long"), reading
            )
            return NodeFeatures(encoded, order)
        self._tables.refuse_split("features")
        wide = Ids.of(table, column, reading, graph)
        rows = wide.locate(nodes.table, nodes.column, nodes.graph)
        if absent := np.count_nonzero(rows < 0):
            reading.notes.append(f"{table.short_name} has no row for {counted(absent, 'node')}.")
        return self._from_columns("features", wide.table.taking(rows), nodes, order)

    def _from_columns(
        self, table_key: str, table: Table, nodes: Ids, order: np.ndarray
    ) -> NodeFeatures:
        recipe, free = self._recipe_for("columns"), self._tables.free(table_key)
        if recipe:
            table, steps = self._as_the_model_needs(table, recipe["columns"])
            roles = {table.find(step["name"]): step["role"] for step in steps}
            for column in free:
                why = "as the model has it" if column in roles else "the model does not use it"
                self._tables.take(table_key, column, roles.get(column, LEFT_OUT), why)
        else:
            steps = self._choose_roles(table_key, table, free, nodes)
        model, notes = self._tables.model, self._reading.notes
        encoded = encode_columns(
            steps, Context(table, self._keys, model, notes, fitting=not recipe)
        )
        return NodeFeatures(replace(encoded, recipe=recipe or encoded.recipe), order, table)

    def _choose_roles(
        self, table_key: str, table: Table, free: list[int], nodes: Ids
    ) -> list[Step]:
        """Gives each free column its role. Returns a step, not yet fitted, for each feature."""
        declared: dict[int, str] = {}
        for key in DECLARING_KEYS:
            for column in self._tables.listed_in(table, key):
                if (other := declared.setdefault(column, key)) != key:
                    raise GspTuneError(f"'{table.title(column)}' cannot be both {other} and {key}.")
        profiles = {c: ColumnProfile(table, c, declared.get(c), nodes.values) for c in free}
        roles = {column: role_of(profile) for column, profile in profiles.items()}
        self._choose_text(table, roles, profiles)
        steps = []
        for column, (role, why) in roles.items():
            self._tables.take(table_key, column, role, why)
            if role != LEFT_OUT:
                steps.append({"name": table.headers[column], "role": role})
        # They are sorted by name, so that the order of the columns changes no result.
        return sorted(steps, key=lambda step: folded(step["name"]))

    def _choose_text(
        self, table: Table, roles: dict[int, tuple[str, str]], profiles: dict[int, ColumnProfile]
    ) -> None:
        """Where no column suits TF-IDF, a text model gets those of names or of rare words."""
        columns = [column for column, (role, _) in roles.items() if role == "text"]
        if not columns:
            left_out = (column for column, (role, _) in roles.items() if role == LEFT_OUT)
            columns = [column for column in left_out if has_words(profiles[column])]
            if self._keys.text_model:
                roles |= dict.fromkeys(columns, ("text", "words for dataset.text_model"))
            else:  # People's names are no reason to suggest one.
                columns = [column for column in columns if profiles[column].why_not_text != NAMES]
        if not self._keys.text_model:
            self._reading.advice = advice_on(table, [table.headers[column] for column in columns])

    def _as_the_model_needs(self, table: Table, steps: list[Step]) -> tuple[Table, list[Step]]:
        """The table and the steps, with a blank column for each of the model's that is ignored."""
        ignored = set(map(folded, self._keys.ignore))
        steps = [step | {"ignored": folded(step["name"]) in ignored} for step in steps]
        headers, cells = list(table.headers), list(table.cells)
        for name in (step["name"] for step in steps if step["ignored"]):
            blank = text_array([""] * len(table))
            if (column := table.find(name)) is None:
                headers.append(name)
                cells.append(blank)
            else:
                headers[column], cells[column] = name, blank
        return replace(table, headers=headers, cells=cells), steps

    def _recipe_for(self, form: str) -> dict[str, Any] | None:
        if self._recipe and self._recipe["form"] != form:
            raise GspTuneError(
                f"The model's features came from {FORMS[self._recipe['form']]}, but these come "
                f"from {FORMS[form]}. Give them in the same form."
            )
        return self._recipe
