"""Baselines without a prompt."""

from torch import Tensor

from gsp_tune.methods.base import Method


class NoPrompt(Method):
    """Adapter and head only, on the frozen encoder."""

    has_prompt = False
    packable = True

    def prompt_matrix(self) -> Tensor:
        return self.head.new_zeros(*self.head.shape[:-2], self.sizes.features, 1)


class Finetune(Method):
    """Everything trains, from the pre-trained encoder."""

    has_prompt = False
    tunes_encoder = True
    packable = True


class Supervised(Finetune):
    """Everything trains, from a random encoder."""

    pretrained = False
    packable = True
