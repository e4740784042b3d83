"""Telling an error of MLflow that passes from one that stays, and naming the remedy."""

import re
import sqlite3
from collections.abc import Iterator

import requests
import sqlalchemy.exc
from mlflow.exceptions import MlflowException

from gsp_tune.errors import GspTuneError, one_line
from gsp_tune.tracking.store import without_credentials

UNREACHED = (requests.ConnectionError, requests.Timeout)
DATABASE = (sqlite3.OperationalError, sqlalchemy.exc.OperationalError)
BUSY = (408, 429, 502, 503, 504)
REMEDIES = {
    401: "Set MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN.",
    403: "Ask its owner for the right to edit it, or choose another tracking.experiment or "
    "tracking.register_as.",
}


def is_outage(error: BaseException) -> bool:
    """Whether the store cannot be reached, or says that it is busy."""
    unreached = any(isinstance(cause, (*UNREACHED, *DATABASE)) for cause in _causes(error))
    return unreached or _status(error) in BUSY


def is_refusal(error: BaseException) -> bool:
    """Whether trying again cannot help. Of some errors neither this nor `is_outage` is sure."""
    ours = any(isinstance(cause, GspTuneError | ImportError) for cause in _causes(error))
    return not is_outage(error) and (ours or _status(error) in (400, *REMEDIES))


def kind_of(error: BaseException) -> str:
    """Returns a text that is the same for one error on any number of runs."""
    return f"{type(error).__name__} {_status(error)}"


def explained(error: BaseException, uri: str) -> str:
    """Its text without the URI's password, and the remedy where one is known."""
    if isinstance(error, GspTuneError):
        return str(error)
    text = one_line(error, 10_000).replace(uri.rstrip("/"), without_credentials(uri))
    text = f"{text[:300].rstrip('.')}."
    for cause in _causes(error):
        if isinstance(cause, ModuleNotFoundError):
            return f"{text} The store needs that package: install it beside gsp-tune."
    if "alias" in text and "reserved" in text:
        return f"{text} Choose another tracking.alias."
    return f"{text} {REMEDIES.get(_status(error), '')}".strip()


def _status(error: BaseException) -> int:
    """The HTTP status behind it, or 0."""
    for cause in reversed(list(_causes(error))):
        if isinstance(cause, requests.HTTPError) and cause.response is not None:
            return cause.response.status_code
        if match := re.search(r"too many (\d{3}) error responses", str(cause)):
            return int(match[1])
    return error.get_http_status_code() if isinstance(error, MlflowException) else 0


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
