"""`gsp-tune pretrain`: a space's encoders, in the cache and perhaps in a file or the registry."""

from pathlib import Path

from pydantic import ValidationError

from gsp_tune.cli.terminal import say
from gsp_tune.config.settings import Tracking
from gsp_tune.config.space import Space
from gsp_tune.config.trial import Config
from gsp_tune.driver import plan_of, run_pretraining
from gsp_tune.errors import GspTuneError
from gsp_tune.report.outputs import Outputs
from gsp_tune.report.progress import showing_progress
from gsp_tune.storage import Bundle
from gsp_tune.tracking.encoders import register_encoder
from gsp_tune.training.inputs import encoder_settings
from gsp_tune.workspace import Workspace


def pretrain_encoders(
    space: Space, workspace: Workspace, address: str | None, to: Path | None, register: str | None
) -> None:
    """Pre-trains what is missing, and says where each encoder is."""
    tracking = _registering_as(register, space.settings.tracking) if register else None
    outputs = Outputs([to] if to else [], workspace)
    outputs.require_replaceable()
    plan = plan_of(space, workspace)
    if to or register:
        _require_one(plan.pretraining_variants)
    with showing_progress() as display:
        paths = run_pretraining(plan, display, address)
    for path in paths:
        if (
            accuracy := Bundle.read(path, "encoder").meta.get("classifier", {}).get("accuracy")
        ) is not None:
            say(
                f"On labels of the source that it did not train on: {accuracy:.1%} accuracy.",
                stderr=True,
            )
    if to:
        with outputs.drafts() as (draft,):
            draft.write_bytes(paths[0].read_bytes())
    say(*list(map(str, [to] if to else paths)) or ["This space needs no pre-training."])
    if tracking:
        say(register_encoder(paths[0], tracking, workspace))


def _registering_as(written: str, tracking: Tracking) -> Tracking:
    name, _, alias = written.partition("@")
    try:
        return Tracking.model_validate(
            dict(tracking) | {"register_as": name, "alias": alias or None}
        )
    except ValidationError:
        raise GspTuneError(
            f"--register takes NAME or NAME@ALIAS, of letters, digits and dashes. Got '{written}'."
        ) from None


def _require_one(configs: list[Config]) -> None:
    if not configs:
        raise GspTuneError("This space needs no pre-training, so there is no encoder to keep.")
    first, *others = map(encoder_settings, configs)
    if others:
        keys = [
            key
            for key in first | others[-1]
            if any(first.get(key) != each.get(key) for each in others)
        ]
        differing = [key for key in keys if all(key in each for each in (first, *others))] or keys
        raise GspTuneError(
            f"The space has {len(configs)} encoders, and --to and --register keep one. Give one "
            f"value to each of {', '.join(differing)}."
        )
