"""The values of a space that need something of the data: a text model, class names or a source.

A search leaves out those that its data cannot support, so that one space serves any data.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gsp_tune.config.baselines import UNTRAINED
from gsp_tune.config.catalog import benchmark_named
from gsp_tune.config.dimensions import Dimension, shown
from gsp_tune.config.portfolio import TRAINING_KEYS
from gsp_tune.config.registry import HEADS
from gsp_tune.config.space import Space
from gsp_tune.config.trial import Config, DatasetSpec
from gsp_tune.data.graph import Dataset
from gsp_tune.data.readers.tables import loosely
from gsp_tune.errors import GspTuneError
from gsp_tune.search.cells import combinations
from gsp_tune.training.class_lists import described_classes
from gsp_tune.training.inputs import Inputs
from gsp_tune.wording import listed

Lacking = dict[tuple[str, Any], str]
"""By key and value, why that value cannot be used. The reason follows 'it needs'."""
OBJECTIVE = "pretrain.objective"
SOURCE_KEYS = ("pretrain.dataset", "pretrain.checkpoint", "text", "features")
"""The keys that decide what a target shares with its source."""
NAMES_HEADS, SOURCE_HEADS = ("names", "names-prototypes"), ("source", "source-prototypes")
NO_LABELS = "labels, and there are none"


def lacking_for(space: Space, each: Mapping[str, Any], inputs: Inputs) -> Lacking:
    """Returns what the cell with those values of the `each` keys cannot use."""
    keys = ("dataset", "head", OBJECTIVE, *SOURCE_KEYS)
    values = {key: [each[key]] if key in each else space.values_of(key) for key in keys}
    (spec,) = values["dataset"]
    data = None if benchmark_named(spec) else inputs.dataset(spec)
    has_labels = not data or bool(data.learnable_classes or data.folds)
    lacking = _lacking_of_text(data)
    wants_source = {*values["head"]} & {*SOURCE_HEADS} or not (has_labels or values["head"])
    if wants_source or "supervised" in values[OBJECTIVE]:
        lacking |= _lacking_of_sources(values, spec, inputs)
    has_source = wants_source and ("head", "source") not in lacking

    if has_labels and data and data.named_classes and not (data.graph.texts or has_source):
        _refuse_unreachable(data.named_classes, data.learnable_classes)
    # With nothing to go by, making the splits raises, and says what is wrong with the labels.
    if not has_labels and (has_source or ("head", "names") not in lacking):
        heads = {*HEADS.bundled, *values["head"]} - {*NAMES_HEADS, *SOURCE_HEADS}
        lacking |= {("head", name): NO_LABELS for name in heads}
    return lacking


def common_to(of_cells: Sequence[Lacking]) -> Lacking:
    """Returns what every cell lacks."""
    first, *others = of_cells
    return {pair: why for pair, why in first.items() if all(pair in other for other in others)}


def about_the_source(space: Space, lacking: Lacking) -> list[str]:
    """Says why the classifier of a source that the user has named is left out, if it is."""
    sources = space.values_of("pretrain.dataset") + space.values_of("pretrain.checkpoint")
    is_wanted = "source" in space.values_of("head") and any(each != "target" for each in sources)
    if is_wanted and (why := lacking.get(("head", "source"))):
        return [f"the source's classifier, since it needs {why}"]
    return []


def _lacking_of_text(data: Dataset | None) -> Lacking:
    by_names = [("head", name) for name in NAMES_HEADS]
    if not (data and data.graph.texts):
        return dict.fromkeys([("text", "model"), ("text", "both"), *by_names], "dataset.text_model")
    lacking: Lacking = {}
    if not (data.graph.features != 0).sum():
        lacking["text", "words"] = "words that recur"
    if not described_classes(data):
        lacking |= dict.fromkeys(by_names, "classes with names. Give them with dataset.classes")
    return lacking


def _refuse_unreachable(named: Mapping[str, str], labelled: list[str]) -> None:
    if unlabelled := [name for name in named if name not in labelled]:
        raise GspTuneError(
            f"dataset.classes lists {listed(unlabelled)} without a label. To predict such a class, "
            "set dataset.text_model, or name a source that has it with pretrain.dataset."
        )


def _lacking_of_sources(
    values: Mapping[str, list[Any]], spec: DatasetSpec, inputs: Inputs
) -> Lacking:
    """Any source that the cell may draw has to support a value."""
    lacking: Lacking = {}
    for given in combinations({key: values[key] for key in SOURCE_KEYS if values[key]}):
        config = Config.of(given | {"dataset": spec, "head": "source"})
        no_labels = _why_no_labels(config, inputs)
        no_columns = no_labels or _why_no_columns(config, inputs)
        # Beside other objectives it is tried only where what it learns can carry over.
        if why := no_columns if values[OBJECTIVE][1:] else no_labels:
            lacking[OBJECTIVE, "supervised"] = why
        no_head = no_columns or _why_no_classes(config, inputs)
        may_supervise = not values[OBJECTIVE] or "supervised" in values[OBJECTIVE]
        if not (no_head or may_supervise or config.origin.checkpoint):
            no_head = "pretrain.objective: supervised"
        if no_head:
            lacking |= {("head", name): no_head for name in SOURCE_HEADS}
    return lacking


def _why_no_labels(config: Config, inputs: Inputs) -> str:
    if not config.origin.checkpoint and config.corpus == [config.dataset] and inputs.has_target:
        return (
            "another graph's labels, since the target's never reach pre-training. Name one with "
            "pretrain.dataset"
        )
    if config.origin.checkpoint:
        has_classifier = inputs.transfer.source_classes(config)
        return "" if has_classifier else "a checkpoint from pretrain.objective: supervised"
    if all(benchmark_named(spec) and spec != config.dataset for spec in config.corpus):
        return ""  # This is known without the data, so that a dry run downloads none.
    for spec in config.corpus:
        if spec != config.dataset and (objection := inputs.dataset(spec).reading.objection):
            return f"labels that can be trained on. {objection.rstrip('.')}"
    if not inputs.transfer.source_classes(config)[1:]:
        source = shown("dataset", config.corpus)
        return f"labels of two classes in {source}, on items that have no label in the target"
    return ""


def _why_no_columns(config: Config, inputs: Inputs) -> str:
    if inputs.has_target and not inputs.transfer.goes_through_source(config, config.dataset):
        return "a source that has the target's columns"
    return ""


def _why_no_classes(config: Config, inputs: Inputs) -> str:
    data = inputs.dataset(config.dataset)
    ours = {loosely(name) for name in data.named_classes or data.learnable_classes}
    theirs = inputs.transfer.source_classes(config)
    if ours and len(ours & set(map(loosely, theirs))) < 2:
        return f"a source that has the target's classes, and this one has {listed(theirs)}"
    return ""


def without(space: Space, lacking: Lacking) -> Space:
    """Returns the space without those values. Raises if that leaves a key with none."""
    fixed, dimensions = dict(space.fixed), dict(space.dimensions)
    if lacking.get(("head", "linear")) == NO_LABELS:
        fixed = {key: value for key, value in fixed.items() if key not in TRAINING_KEYS} | UNTRAINED
        dimensions = {key: each for key, each in dimensions.items() if key not in TRAINING_KEYS}
        for key in ("refinements", "spreading", "spread_by"):  # These mean nothing without labels.
            dimensions.pop(key, None)
        if not space.values_of("head"):
            fixed["head"] = "source" if ("head", "names") in lacking else "names"
    for key in ("head", "text", OBJECTIVE):
        given = space.values_of(key)
        left = [value for value in given if (key, value) not in lacking]
        if given and not left:
            remedy = " Use the head names or source." if lacking[key, given[0]] == NO_LABELS else ""
            raise GspTuneError(f"{key}: {given[0]} needs {lacking[key, given[0]]}.{remedy}")
        if len(left) < len(given):
            form = dimensions[key].form
            if left[1:] or form == "each":
                dimensions[key] = Dimension(form, left)
            else:
                del dimensions[key]
                fixed[key] = left[0]
    if fixed.get("text") == "words" and ("text", "model") in lacking:
        del fixed["text"]  # There is nothing else that it could be.
    first_head = next(iter(space.values_of("head")), None)
    portfolio = tuple(
        setting
        for setting in space.settings.search.portfolio
        if lacking.keys().isdisjoint(({"head": first_head} | setting).items())
    )
    search = space.settings.search.model_copy(update={"portfolio": portfolio})
    settings = space.settings.model_copy(update={"search": search})
    return replace(space, settings=settings, fixed=fixed, dimensions=dimensions)
