"""What the bundled classes declare, and the baselines as ordinary configurations."""

import pytest

import gsp_tune
from gsp_tune.cli.listing import listing
from gsp_tune.config.baselines import BASELINES
from gsp_tune.config.keys import keys_of
from gsp_tune.config.options import GSmFPOptions
from gsp_tune.config.registry import HEADS, METHODS, OBJECTIVES, VIEWS
from gsp_tune.config.space import load_space
from gsp_tune.config.trial import Config


@pytest.mark.parametrize("registry", [METHODS, VIEWS, HEADS, OBJECTIVES], ids=lambda r: r.kind)
def test_the_registry_lists_each_key_that_a_class_declares(registry):
    declared = {
        name: keys_of(kind.Options, prefix=registry.prefix).keys() - keys_of(GSmFPOptions).keys()
        for name, kind in registry.classes().items()
    }
    assert set().union(*declared.values()) == registry.own_keys.keys()
    assert all(key in declared[name] for key, name in registry.own_keys.items())


def test_each_keys_help_is_a_sentence_and_names_the_methods_that_take_it():
    rows = {name: (meaning, applies) for name, _, meaning, applies in listing("keys")[1:]}
    assert [name for name, (meaning, _) in rows.items() if not meaning.endswith(".")] == []
    assert rows["k"][1] == "under `gsmfp` and `gpf-plus`"
    assert rows["lr"][1] == "under any method but `propagate` and `logistic`"
    assert "`gsfp`" in rows["views"][1] and "`gppt`" not in rows["views"][1]


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_is_the_best_of_configurations_that_a_user_could_write(name, graph_folder):
    for candidate in Config.of({"dataset": "MUTAG", "method": name}).candidates("graph"):
        assert Config.of(load_space(candidate.values).fixed).values == candidate.values
    baseline = gsp_tune.fit(dataset=graph_folder, method=name)
    keys = {k: v for k, v in baseline.candidate.items() if k != "pooling"}
    written_out = gsp_tune.fit(keys, dataset=graph_folder)
    assert written_out.sparsity is None and (written_out.embed() == baseline.embed()).all()
    assert written_out.temperature == baseline.temperature


@pytest.mark.parametrize(
    "keys",
    [{"head": "prototypes"}, {"method": "no-prompt"}, {"method": "no-prompt", "views": "raw"}],
)
@pytest.mark.parametrize("epochs", [0, {"int": [0, 5]}])
def test_no_epochs_are_refused_where_something_would_stay_untrained(keys, epochs):
    with pytest.raises(gsp_tune.GspTuneError, match="epochs: 0 would leave"):
        load_space({"dataset": "Cora", "epochs": epochs} | keys)


def test_a_method_that_does_not_say_where_it_acts_gets_the_places_of_its_steps():
    class Inside(gsp_tune.Method):
        def prompt_layer(self, h, layer):
            return h

    class Also(Inside):
        def loss(self, z, labels):
            return super().loss(z, labels)

    assert (Inside.acts_on, Also.acts_on) == (("layers",), ("layers", "head"))
    assert Inside.takes_views() and not Also.takes_views()


@pytest.mark.parametrize(
    ("places", "message"),
    [(("features",), "overrides prompt_layer, so add 'layers'"), ("layer", "no place called")],
)
def test_a_method_cannot_declare_away_a_step_that_it_has(places, message):
    with pytest.raises(gsp_tune.GspTuneError, match=message):

        class Wrong(gsp_tune.Method):
            acts_on = places

            def prompt_layer(self, h, layer):
                return h
