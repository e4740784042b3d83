"""One configuration's models, one for each split, and what a test or a fitted model takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from gsp_tune.config.trial import Config
from gsp_tune.data.graph import dense
from gsp_tune.errors import GspTuneError
from gsp_tune.metrics import sparsity_of
from gsp_tune.models.encoder import weights_of
from gsp_tune.models.field import Cutter
from gsp_tune.storage import prefixed, under
from gsp_tune.training.calibration import USUAL_TEMPERATURE, with_held_out_folds
from gsp_tune.training.heads import SOLVED
from gsp_tune.training.model import Model
from gsp_tune.training.pack import Pack, scores
from gsp_tune.training.pack import Problem as Problem

PICTURED_NODES = 20


class Learner(Pack):
    """A pack of one."""

    def __init__(self, config: Config, problem: Problem) -> None:
        super().__init__([config], problem)

    @classmethod
    def of(cls, config: Config, problem: Problem) -> "Learner":
        """Not yet trained; where the method has presets, under the one that validates best."""
        chosen, preset_scores = ranked_presets(config, problem)
        learner = cls(chosen, problem)
        learner.passed_over = preset_scores[1:]
        return learner

    @property
    def curves(self) -> dict[str, list[float]]:
        """`epoch`, and `loss` and `sparsity` at those epochs as means over the splits."""
        return self.all_curves()[0]

    def probabilities(self, items: np.ndarray) -> np.ndarray:
        """splits × items × classes."""
        return self.all_probabilities(items)[0]

    def validate(self) -> dict[str, list[float]]:
        """Accuracy and the problem's metric, each for every split; none without validation."""
        held_out = self.held_out()
        return held_out[0].scores(self.problem.metric) if held_out else {}

    def temperature(self, labelled: bool = True) -> float:
        """That calibrates `probabilities`; without `labelled`, where no label spreads."""
        if held_out := self.held_out(labelled):
            return held_out[0].calibration[0]
        views = self.config.views
        return USUAL_TEMPERATURE if views and views.head == "prototypes" else 1.0

    def weights(self, split: int) -> dict[str, np.ndarray]:
        """What the split learned. A frozen adapter and encoder are stored apart, once for all."""
        model = self.models[split]
        frozen = {name for name, p in model.named_parameters() if not p.requires_grad}
        apart = {name for name in frozen if not name.startswith("method.")}
        found = {name: array for name, array in weights_of(model).items() if name not in apart}
        found |= {"method.head": self._refined[split][1][0].copy()} if self._refined else {}
        return found | (
            {} if self.config.preset is None else {"preset": np.array(self.config.preset)}
        )

    def sparsity(self) -> float | None:
        """The mean over the splits; None for a method without a prompt matrix."""
        return None if (untouched := self.untouched()) is None else sparsity_of(untouched[0])

    @torch.no_grad()
    def prompt_arrays(self) -> dict[str, np.ndarray]:
        """`prompts`, splits × features × k, and `added`, what the first adds to a few nodes."""
        prompts = [p for model in self.models if (p := model.prompt_matrix()) is not None]
        if not prompts:
            return {}
        first, features = self.models[0], self.problem.cutter.graph.features[:PICTURED_NODES]
        x = torch.tensor(dense(features), device=self.problem.device)
        x = x if first.in_attributes else x @ first.adapter
        added = (first.method.prompt(x) - x)[:, : first.n_prompted]
        return {"prompts": torch.stack(prompts).cpu().numpy(), "added": added.cpu().numpy()}


@dataclass(frozen=True)
class Fit:
    """What training on every label outside the test set gives."""

    weights: dict[str, np.ndarray]
    """With the `temperature`, and where labels spread the `unseeded_temperature` without any."""
    sparsity: float | None
    warning: str
    fold_scores: np.ndarray | None
    """The kept scores of the folds of `with_held_out_folds`; None if no label could be spared."""
    preset_scores: np.ndarray | None
    """Where validation chose a preset, each one's kept scores. The chosen one comes first."""

    def arrays(self) -> dict[str, np.ndarray]:
        """All of them by name."""
        scores = {name: getattr(self, name) for name in ("fold_scores", "preset_scores")}
        present = {name: array for name, array in scores.items() if array is not None}
        return prefixed("weights.", self.weights) | present

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray], sparsity: float | None, warning: str) -> "Fit":
        """The inverse of `arrays`."""
        scores = arrays.get("fold_scores"), arrays.get("preset_scores")
        return cls(under("weights.", arrays), sparsity, warning, *scores)


def ranked_presets(config: Config, problem: Problem) -> tuple[Config, list[np.ndarray]]:
    """The configuration under the method's preset that validates best, and the kept scores of all
    presets, from the best. Without presets, it is the configuration itself and no scores."""
    if config.preset is None or not problem.splits.can_validate:
        return config, []
    numbers = range(len(config.method_class.presets))
    options = [Config.of(config.values, config.sources, number) for number in numbers]
    if problem.cutter.graph.task == "node":
        options = [own for own in options if not (own.views and "size" in own.views.names)]
    merits, scores = [], []
    for option in options:
        (validated,) = Learner(option, problem).train_until(0).held_out()
        if presets_go_by_loss(option):
            merits.append(-validated.calibration[1])
        else:
            merits.append(float(np.mean(validated.scores(problem.metric)[problem.metric])))
        scores.append(validated.kept())
    ranking = np.argsort(np.negative(merits), kind="stable")
    return options[ranking[0]], [scores[index] for index in ranking]


def presets_go_by_loss(config: Config) -> bool:
    """A solved head's presets are chosen by log loss, since accuracy barely sees a rare class."""
    return bool(config.views and config.views.head in SOLVED)


def trained(config: Config, problem: Problem) -> Learner:
    """For all its epochs."""
    return Learner.of(config, problem).train_until(config.epochs)


def fitted(config: Config, problem: Problem) -> Fit:
    """On every label outside the test set, beside some folds that calibrate it."""
    chosen, preset_scores = ranked_presets(config, problem)
    splits = with_held_out_folds(problem.splits, config.seed)
    learner = Learner(chosen, replace(problem, splits=splits))
    weights = learner.train_until(config.epochs).weights(0)
    weights["temperature"] = np.array(learner.temperature())
    if config.views and config.views.spreading:
        weights["unseeded_temperature"] = np.array(learner.temperature(labelled=False))
    untouched, held_out = learner.untouched(), learner.held_out()
    return Fit(
        weights,
        None if untouched is None else sparsity_of(untouched[0, 0]),
        learner.warning,
        held_out[0].kept() if held_out else None,
        np.stack(preset_scores) if preset_scores else None,
    )


def predict(models: Sequence[Model], cutter: Cutter, items: np.ndarray) -> np.ndarray:
    """Class probabilities as models × items × classes."""
    (probabilities,) = scores(models, cutter, items, 1)
    if not np.isfinite(probabilities).all():
        raise GspTuneError("Training diverged: the predictions are NaN. Lower lr.")
    return probabilities
