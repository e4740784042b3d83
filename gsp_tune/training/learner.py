"""One configuration's models, one for each split, and what a test takes of them."""

import numpy as np
import torch

from gsp_tune.config.trial import Config
from gsp_tune.data.graph import dense
from gsp_tune.metrics import sparsity_of
from gsp_tune.models.encoder import weights_of
from gsp_tune.storage import prefixed
from gsp_tune.training.pack import Pack
from gsp_tune.training.pack import Problem as Problem

PICTURED_NODES = 20


class Learner(Pack):
    """A pack of one."""

    def __init__(self, config: Config, problem: Problem) -> None:
        super().__init__([config], problem)

    @classmethod
    def of(cls, config: Config, problem: Problem) -> "Learner":
        """Makes one that is ready to train; for a baseline, of its best candidate."""
        chosen, candidate_scores = best_candidate(config, problem)
        learner = cls(chosen, problem)
        learner.passed_over = candidate_scores[1:]
        return learner

    @property
    def curves(self) -> dict[str, list[float]]:
        """`epoch`, and `loss` and `sparsity` at those epochs as means over the splits."""
        return self.all_curves()[0]

    def probabilities(self, items: np.ndarray) -> np.ndarray:
        """Returns splits × items × classes."""
        return self.all_probabilities(items)[0]

    def validate(self) -> dict[str, list[float]]:
        """Returns accuracy and the problem's metric for every split, if anything is held out."""
        held_out = self.held_out()
        return held_out[0].scores(self.problem.metric) if held_out else {}

    def temperature(self, seeded: bool = True) -> float:
        """Returns the temperature that calibrates `probabilities`, or those that are unseeded."""
        if held_out := self.held_out(seeded):
            return held_out[0].calibration[0]
        return self.config.head_class.usual_temperature if self.config.views else 1.0

    def weights(self, split: int) -> dict[str, np.ndarray]:
        """Returns what the split learned. A frozen adapter and encoder are stored apart."""
        model = self.models[split]
        frozen = {name for name, p in model.named_parameters() if not p.requires_grad}
        apart = {name for name in frozen if name.startswith(("adapter", "encoder."))}
        weights = {name: array for name, array in weights_of(model).items() if name not in apart}
        if self.scorer.refined:
            _, head = self.scorer.refined[split]
            weights |= prefixed("head.", weights_of(head))
        return weights

    def sparsity(self) -> float | None:
        """Returns the mean over the splits, or None for a method without a prompt matrix."""
        return None if (untouched := self.untouched()) is None else sparsity_of(untouched[0])

    @torch.no_grad()
    def prompt_arrays(self) -> dict[str, np.ndarray]:
        """Returns `prompts`, splits × features × k, and what the first `added` to some nodes."""
        prompts = [p for model in self.models if (p := model.prompt_matrix()) is not None]
        if not prompts:
            return {}
        first, features = self.models[0], self.problem.cutter.graph.features[:PICTURED_NODES]
        x = torch.tensor(dense(features), device=self.problem.device)
        x = x if first.in_attributes else x @ first.adapter
        added = (first.method.prompt(x) - x)[:, : first.n_prompted]
        return {"prompts": torch.stack(prompts).cpu().numpy(), "added": added.cpu().numpy()}


def best_candidate(config: Config, problem: Problem) -> tuple[Config, list[np.ndarray]]:
    """Returns a baseline's candidate that validates best, and all their kept scores from the best.

    Where there is nothing to choose among, or nothing to choose by, there are no scores.
    """
    candidates = config.candidates(problem.cutter.graph.task)
    if not (config.baseline and problem.splits.can_validate):
        return candidates[0], []
    merits, scores = [], []
    for candidate in candidates:
        (validated,) = trained(candidate, problem).held_out()
        if config.baseline.by_log_loss:
            merits.append(-validated.calibration[1])
        else:
            merits.append(float(np.mean(validated.scores(problem.metric)[problem.metric])))
        scores.append(validated.kept())
    ranking = np.argsort(np.negative(merits), kind="stable")
    return candidates[ranking[0]], [scores[index] for index in ranking]


def trained(config: Config, problem: Problem) -> Learner:
    """Returns the configuration's models after all its epochs."""
    return Learner.of(config, problem).train_until(config.epochs)
