"""Trains the model for a fixed time, and exports it into the folder that holds its tokenizer."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tools.mini_k3 import export, facts
from tools.mini_k3.command_line import make_parser
from tools.mini_k3.model import MiniK3, fused
from tools.mini_k3.sizes import EXPERTS, PAD, TOP_K
from tools.mini_k3.training import DEVICE, IGNORED, Batches, Optimizer, fit

BALANCE_RATE = 4e-3


@fused
def cross_entropy(hidden: Tensor, head: nn.Linear, targets: Tensor) -> Tensor:
    return F.cross_entropy(
        head(hidden).flatten(0, 1).float(), targets.flatten(), ignore_index=IGNORED
    )


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--seconds", type=float, default=570)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    model = MiniK3().to(DEVICE)
    optimizer = Optimizer(dict(model.named_parameters()))
    biases = list(model.buffers())

    def step(batch: Tensor) -> Tensor:
        """Returns the loss, and the lightest and heaviest expert's load in even shares."""
        ids, position, targets = batch
        with torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False):
            hidden, routes, _ = model(ids, position)
            loss = cross_entropy(hidden, model.lm_head, targets)
        loss.backward()
        optimizer.step()
        # As in K3, a selection bias balances the experts. Generated tokens count the most.
        counted = ((ids != PAD) * 0.25 + (targets != IGNORED) * 0.75).flatten()
        load = counted @ torch.stack(routes).flatten(1, 2).float() / counted.sum() * EXPERTS / TOP_K
        nudge = BALANCE_RATE * (0.1 + optimizer.scale) * (1 - load).clamp(-1, 1)
        torch._foreach_add_(biases, (nudge - nudge.mean(-1, keepdim=True)).unbind())
        return torch.stack([loss.detach(), load.min(), load.max()])

    batches = Batches(facts.load(arguments.wordnet), arguments.model, seed=100)
    fit(step, optimizer, batches, arguments.seconds)
    export.save(model, arguments.model)


if __name__ == "__main__":
    main()
