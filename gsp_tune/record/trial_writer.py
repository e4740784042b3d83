"""Writes trials into Optuna's own tables, a pack to a transaction.

Optuna's storage takes some 18 ms of CPU for each trial, in several transactions, and has no batch
call. Only Optuna reads the tables back, and the tests hold these rows to those that it writes.
"""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution, distribution_to_json

from gsp_tune.record.trials import STATES, TrialRecord

Params = Mapping[str, tuple[BaseDistribution, Any]]
"""By name, the distribution and the value that was drawn from it."""


class TrialWriter:
    """For a file whose tables and studies Optuna has made. It must be the only writer of trials."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=60)

    def close(self) -> None:
        """Ends the connection."""
        self._database.close()

    def start(
        self, study: int, trials: Mapping[int, Params], attributes: Mapping[int, dict]
    ) -> dict[int, int]:
        """Adds running trials, and their user attributes, by number. It returns each one's id."""
        ids = {}
        with self._database:
            for number, params in trials.items():
                row = {"number": number, "study_id": study, "state": "RUNNING"}
                ids[number] = own = self._insert("trials", **row, datetime_start=_now())
                self._set_attributes(own, "user", attributes[number])
                for name, (drawn_from, value) in params.items():
                    self._insert(
                        "trial_params",
                        trial_id=own,
                        param_name=name,
                        param_value=drawn_from.to_internal_repr(value),
                        distribution_json=distribution_to_json(drawn_from),
                    )
        return ids

    def set_state(self, ids: Sequence[int], state: str) -> None:
        """`RUNNING` or `WAITING`."""
        with self._database as database:
            rows = [(state, own) for own in ids]
            database.executemany("UPDATE trials SET state = ? WHERE trial_id = ?", rows)

    def finish(self, trials: Sequence[tuple[int, TrialRecord, Mapping[int, float], dict]]) -> None:
        """Ends them all or none. Each is its id, record, scores by rung, and system attributes."""
        with self._database as database:
            for own, record, rungs, system in trials:
                self._set_attributes(own, "user", {"record": record.stored()})
                self._set_attributes(own, "system", system)
                for step, score in rungs.items():
                    row = {"intermediate_value": score, "intermediate_value_type": "FINITE"}
                    self._insert("trial_intermediate_values", trial_id=own, step=step, **row)
                if (value := record.outcome.score) is not None:
                    row = {"objective": 0, "value": value, "value_type": "FINITE"}
                    self._insert("trial_values", trial_id=own, **row)
                database.execute(
                    "UPDATE trials SET state = ?, datetime_complete = ? WHERE trial_id = ?",
                    (STATES[record.state].name, _now(), own),
                )

    def _set_attributes(self, trial: int, kind: str, attributes: Mapping[str, Any]) -> None:
        for key, value in attributes.items():
            row = {"trial_id": trial, "key": key, "value_json": json.dumps(value)}
            self._insert(f"trial_{kind}_attributes", **row)

    def _insert(self, table: str, **row: Any) -> int:
        # A trial that an earlier run left open may have some of its rows already.
        columns, marks = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
        statement = f"INSERT OR REPLACE INTO {table} ({columns}) VALUES ({marks})"
        return self._database.execute(statement, tuple(row.values())).lastrowid or 0


def _now() -> str:
    """As Optuna stores a time: UTC, without a zone."""
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
