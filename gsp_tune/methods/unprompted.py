"""Baselines without a prompt."""

import torch
from torch import Tensor

from gsp_tune.methods.base import Method


class NoPrompt(Method):
    """Only the adapter and the head train, on the frozen encoder."""

    has_prompt = False
    packable = True

    def prompt_matrix(self) -> Tensor:
        return torch.zeros(self.sizes.features, 1)


class Finetune(Method):
    """Everything trains, from the pre-trained encoder."""

    has_prompt = False
    tunes_encoder = True
    packable = True


class Supervised(Finetune):
    """Everything trains, from a random encoder."""

    pretrained = False
    packable = True
