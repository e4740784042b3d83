#!/usr/bin/env python
"""Lets a user run sweeps on the server of mlflow-server.sh, and adds them if they are new.

Run it as `admin`, with MLFLOW_TRACKING_URI, MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD.
The user gets EDIT on the experiments and models that are named, and on nothing else.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from getpass import getpass

from gsp_tune.config.settings import Tracking
from gsp_tune.errors import one_line
from gsp_tune.tracking.store import import_mlflow


def main() -> None:
    default = Tracking().experiment
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("user")
    parser.add_argument(
        "--experiment", action="append", help=f"a tracking.experiment (default: {default})"
    )
    parser.add_argument("--model", action="append", default=[], help="a shared registered model")
    arguments = parser.parse_args()
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    if not uri.startswith(("http://", "https://")):
        parser.error("set MLFLOW_TRACKING_URI to the server's address")
    import_mlflow()
    # The client for users imports the whole server, which warns of its own dependencies.
    warnings.filterwarnings("ignore", module="mlflow.server")
    from mlflow.exceptions import MlflowException

    try:
        admit(uri, arguments.user, arguments.experiment or [default], arguments.model)
    except MlflowException as error:
        sys.exit(f"Error: {one_line(error)}")


def admit(uri: str, user: str, experiments: list[str], models: list[str]) -> None:
    """Whatever is missing is made by `admin`, so that no member owns what the team shares."""
    from mlflow import MlflowClient
    from mlflow.server.auth.client import AuthServiceClient

    client, auth = MlflowClient(uri, uri), AuthServiceClient(uri)

    def grant(kind: str, key: str, name: str) -> None:
        held = auth.get_user_permission(user, kind, key).permission
        if held not in ("EDIT", "MANAGE"):  # An owner keeps what they have.
            auth.grant_user_permission(user, kind, key, held := "EDIT")
        print(f"{user} has {held} on the {kind.replace('_', ' ')} {name}.")

    known = None
    with unless("RESOURCE_DOES_NOT_EXIST"):
        known = auth.get_user(user)
    if not known:
        password = getpass(f"Password for the new user {user}: ")
        auth.create_user(user, password)
    for name in experiments:
        with unless("RESOURCE_ALREADY_EXISTS"):
            # Without the tag, the UI takes it for an experiment on language models.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            client.create_experiment(name, tags=tags)
        grant("experiment", client.get_experiment_by_name(name).experiment_id, name)
    for name in models:
        with unless("RESOURCE_ALREADY_EXISTS"):
            client.create_registered_model(name)
        grant("registered_model", name, name)


@contextmanager
def unless(code: str) -> Iterator[None]:
    """Raises MLflow's errors, but for this one."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != code:
            raise


if __name__ == "__main__":
    main()
