"""The score of SubJudge, and the two losses that train it (Shi et al., arXiv 2609.33282)."""

import torch
from torch.nn import functional

from jurybox.scorer.layout import TOP_DIGIT


def expected_digit(logits_ED: torch.Tensor) -> torch.Tensor:
    """The expectation of a softmax over the ten digits. E is examples and D digits."""
    return logits_ED.softmax(-1) @ torch.arange(TOP_DIGIT + 1).to(logits_ED)


def sft_loss(logits_ED: torch.Tensor, targets_E: torch.Tensor) -> torch.Tensor:
    """Cross-entropy of the nearest digit, for targets from 0 to 9."""
    return functional.cross_entropy(logits_ED, targets_E.round().long())


def bpo_loss(
    scores_E: torch.Tensor,
    targets_E: torch.Tensor,
    components_E: torch.Tensor,
    temperature: float,
    regulariser: float,
) -> torch.Tensor:
    """Bradley-Terry loss over the pairs that the unrounded targets order, plus a pull to the targets."""
    ordered_EE = (targets_E[:, None] > targets_E) & (components_E[:, None] == components_E)
    margins = (scores_E[:, None] - scores_E)[ordered_EE] / temperature
    preference = functional.softplus(-margins).sum() / max(len(margins), 1)
    return preference + regulariser * functional.mse_loss(scores_E, targets_E)
