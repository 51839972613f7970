"""Trains a DSpark drafter for a fixed time against the exported, frozen model."""

from pathlib import Path

import torch
from torch import Tensor

from tools.mini_k3 import export, facts
from tools.mini_k3.command_line import make_parser
from tools.mini_k3.dspark import BLOCK, CONFIG, TAPS, DSpark
from tools.mini_k3.training import DEVICE, IGNORED, Batches, Optimizer, fit
from tools.reference.config import write_json
from tools.reference.storage import write_safetensors

ANCHORS = 128  # blocks trained in each row


def save(drafter: DSpark, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {name: export.bf16(weight) for name, weight in drafter.state_dict().items()}
    write_safetensors(folder / "model.safetensors", tensors)
    write_json(folder / "config.json", CONFIG)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("drafter", type=Path, help="the folder to write the drafter to")
    parser.add_argument("--seconds", type=float, default=100)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    target = export.load(arguments.model).to(DEVICE).requires_grad_(False)
    drafter = DSpark(target.embed_tokens).to(DEVICE)
    optimizer = Optimizer({name: p for name, p in drafter.named_parameters() if p.requires_grad})

    def step(batch: Tensor) -> Tensor:
        """Returns the loss, and the mean number of drafts accepted."""
        ids, position, targets = batch
        generated = (targets != IGNORED) & (targets.roll(1, 1) != IGNORED) & (position > 0)
        anchors = (generated + torch.rand(ids.shape, device=DEVICE)).topk(ANCHORS).indices
        offsets = torch.arange(BLOCK, device=DEVICE)
        spans = (anchors[..., None] + offsets).flatten(1)
        inside = spans.clamp_max(ids.shape[1] - 1)
        previous, labels = (x.gather(1, inside).unflatten(1, (-1, BLOCK)) for x in (ids, targets))
        usable = generated.gather(1, inside) & (spans == inside)
        valid = usable.unflatten(1, (-1, BLOCK)).cumprod(-1).bool()
        with torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False):
            _, _, sums = target(ids, position)
            hidden = drafter(torch.cat([sums[i] for i in TAPS], -1), ids, position, anchors)
            loss, accepted = drafter.loss(
                hidden, target.lm_head, previous, labels.clamp_min(0), valid
            )
        loss.backward()
        optimizer.step()
        return torch.stack([loss.detach(), accepted])

    batches = Batches(facts.load(arguments.wordnet), arguments.model, seed=200)
    fit(step, optimizer, batches, arguments.seconds)
    save(drafter, arguments.drafter)


if __name__ == "__main__":
    main()
