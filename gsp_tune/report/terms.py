"""The report's terms, each of which is explained beside the section that first uses it."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Term:
    """A term, the pattern by which it is found in a text, and its meaning."""

    name: str
    pattern: str
    meaning: str


TERMS = [
    Term("Cell", r"\bcells?\b", "A separate search within the sweep, with models of its own."),
    Term("Ensemble", "ensemble", "Several models, its members, whose probabilities are averaged."),
    Term("Trial", r"\btrials?\b", "A model that the search trained with one choice of settings."),
    Term("Winner", "winner", "The one model that the search chose."),
    Term("Portfolio", "portfolio", "Varied models that need no training, tried before the search."),
    Term(
        "Baseline",
        r"baseline|propagate\b",
        "A simple model without a neural network: propagate takes the nearest class average, and "
        "logistic is logistic regression.",
    ),
    Term("Validation", "validat|held-out", "Scoring a model on labels held out of its training."),
    Term("Split", r"\bsplits?\b", "One division of the labels into training and held-out ones."),
    Term(
        "Encoder, pre-training",
        r"encoder|pre-train",
        "The encoder is a graph neural network. It is trained first, without this data's labels, "
        "and then frozen.",
    ),
    Term(
        "Prompt",
        r"prompt|\bgsm?fp\b",
        "A small learned change to the features. gsfp learns one for all nodes, and gsmfp several.",
    ),
    Term("λ", "λ", "A penalty on the prompt. The larger it is, the fewer features are changed."),
    Term("nonzeros", "nonzeros", "The most features that the prompt may change."),
    Term("Sparsity", "spars", "The share of the features that the prompt leaves untouched."),
    Term(
        "views, head",
        r"\bviews\b|\bhead\b",
        "What a model reads, such as raw features or their means over neighbours, and the "
        "classifier that it applies.",
    ),
    Term(
        "diffusion, spreading",
        "diffusion|spreading",
        "How far predictions, and the known labels, are passed on to nearby nodes.",
    ),
    Term(
        "95% interval",
        r"95% interval|\[95%\]",
        "The range in which the true figure is likely to lie. Tables give it in brackets.",
    ),
    Term("Point", r"\d points", "One percentage point."),
    Term("Measurable", "measurabl", "A difference is measurable if its interval leaves out zero."),
    Term(
        "Test set",
        "test set",
        "Labels set aside before the search, and scored only after the models were chosen. Models "
        "are compared on the same items and splits.",
    ),
    Term("Balanced accuracy", "balanced accuracy", "The mean of the classes' accuracies."),
    Term("Macro-F1", "macro-f1", "The classes' mean F1, which joins precision and recall."),
    Term("ROC AUC", "roc auc", "How often a class's member is ranked above a non-member."),
    Term("±", "±", "The standard deviation over the splits."),
    Term(
        "Calibration error",
        "calibration error",
        "How many points a model's confidence is from how often it is right.",
    ),
    Term("Recall", "recall", "The share of a class that is recognised."),
    Term("Control", r"\bcontrols?\b", "A simpler model that the winner is compared with."),
    Term(
        "Equally tuned",
        "equally tuned",
        "Said of a control whose settings had the same search as the winner's. Any other control "
        "reuses the winner's settings, and so is at a disadvantage.",
    ),
    Term("Standard error", "standard error", "How far a mean over the splits is off, typically."),
    Term("Stability", "stability", "How far different splits' prompts change the same features."),
]


class Glossary:
    """Hands out each term once, as a page is written from top to bottom."""

    def __init__(self) -> None:
        self._unexplained = list(TERMS)

    def new_in(self, text: str) -> list[Term]:
        """The terms that first appear in this text, or in the meanings of those that do."""
        used = [term for term in self._unexplained if re.search(term.pattern, text, re.IGNORECASE)]
        if not used:
            return []
        self._unexplained = [term for term in self._unexplained if term not in used]
        return used + self.new_in(" ".join(term.meaning for term in used))
