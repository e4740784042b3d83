"""From a configuration to its learner, and to the one model that is refitted on all labels."""

from dataclasses import replace

from gsp_tune.config import Config
from gsp_tune.methods.learner import Learner, Problem
from gsp_tune.methods.loop import GradientLearner
from gsp_tune.methods.propagate import PropagateLearner
from gsp_tune.methods.refinement import RefiningLearner


def learner_for(config: Config, problem: Problem) -> Learner:
    if not config.method_class.uses_encoder:
        return PropagateLearner(problem)
    refines = config.values.get("refinements")
    return (RefiningLearner if refines else GradientLearner)(config, problem)


def trained(config: Config, problem: Problem) -> Learner:
    learner = learner_for(config, problem)
    learner.train_until(config.epochs)
    return learner


def refitted(config: Config, problem: Problem) -> Learner:
    """A learner with a single split, trained on every label outside the test set."""
    on_all = replace(problem, splits=problem.splits.for_refit())
    if config.method_class.uses_encoder:
        return trained(config, on_all)
    return PropagateLearner(on_all, PropagateLearner(problem).choice)
