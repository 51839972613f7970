"""Batches, the optimizer and the training loop, for both the model and its drafter."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from tools.mini_k3.corpus import Corpus
from tools.mini_k3.facts import Facts
from tools.mini_k3.sizes import CONTEXT, PAD
from tools.mini_k3.tokenizer import Tokenizer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROWS = 32
MUON_RATE = 4e-3
ADAM_RATE = 4e-3
WEIGHT_DECAY = 0.05
IGNORED = -100  # the target of a token that is not to be learned


class Batches(IterableDataset):
    """Tensors [3, ROWS, CONTEXT]: ids, positions within the document, and next-token targets."""

    def __init__(self, facts: Facts, folder: Path, seed: int) -> None:
        self.facts, self.folder, self.seed = facts, folder, seed

    def __iter__(self) -> Iterator[Tensor]:
        worker = get_worker_info()
        corpus = Corpus(self.facts, self.seed + (worker.id if worker else 0))
        tokenizer = Tokenizer(self.folder)
        while True:
            batch = torch.tensor([PAD, 0, IGNORED])[:, None, None].repeat(1, ROWS, CONTEXT)
            view, used, misses = batch.numpy(), [0] * ROWS, 0
            while misses < 16:
                ids, learn = (
                    column[: CONTEXT + 1] for column in corpus.document().tokens(tokenizer)
                )
                n = len(ids) - 1
                row = next((row for row in range(ROWS) if used[row] + n <= CONTEXT), None)
                if row is None:
                    misses += 1
                    continue
                targets = [
                    token if wanted else IGNORED for token, wanted in zip(ids, learn, strict=True)
                ]
                view[:, row, used[row] : used[row] + n] = ids[:-1], range(n), targets[1:]
                used[row] += n
            yield batch


class Optimizer:
    """Muon for the hidden matrices and Adam for the rest, such that a CUDA graph can replay it."""

    def __init__(self, named: dict[str, nn.Parameter]) -> None:
        self.parameters, self.scale = list(named.values()), torch.zeros((), device=DEVICE)
        self.groups: defaultdict[torch.Size, list[nn.Parameter]] = defaultdict(list)
        plain: list[nn.Parameter] = []
        for name, p in named.items():
            is_matrix = p.ndim > 1 and min(p.shape[-2:]) >= 32
            is_hidden = is_matrix and max(p.shape) < 1024 and "gate.weight" not in name
            (self.groups[p.shape] if is_hidden else plain).append(p)
        self.momenta = {
            shape: torch.zeros(len(ps), *shape, device=DEVICE) for shape, ps in self.groups.items()
        }
        self.adam_rate = torch.zeros((), device=DEVICE)
        decays = [
            {"params": [p for p in plain if p.ndim == 2], "weight_decay": 0.02},
            {"params": [p for p in plain if p.ndim != 2], "weight_decay": 0.0},
        ]
        self.adam = torch.optim.AdamW(
            decays, self.adam_rate, (0.9, 0.98), fused=True, capturable=DEVICE == "cuda"
        )

    @staticmethod
    def _orthogonalize(update: Tensor) -> Tensor:
        """Newton-Schulz iteration, with Muon's coefficients."""
        tall = update.shape[-2] > update.shape[-1]
        x = (update.mT if tall else update).flatten(0, -3)
        x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).bfloat16()
        for _ in range(5):
            gram = x @ x.mT
            x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
        return (x.mT if tall else x).reshape(update.shape).float().contiguous()

    def step(self) -> None:
        with torch.no_grad():
            self._update()
        for p in self.parameters:
            p.grad = None

    def _update(self) -> None:
        nn.utils.clip_grad_norm_(self.parameters, 1.0)
        self.adam_rate.copy_(self.scale * ADAM_RATE)
        self.adam.step()
        rate = self.scale * MUON_RATE
        for shape, group in self.groups.items():
            grads = torch.stack([p.grad for p in group])
            update = self._orthogonalize(grads.lerp(self.momenta[shape].lerp_(grads, 0.05), 0.95))
            change = rate * (
                0.2 * max(shape[-2:]) ** 0.5 * update + WEIGHT_DECAY * torch.stack(group)
            )
            torch._foreach_sub_(group, change.unbind())


def fit(
    step: Callable[[Tensor], Tensor], optimizer: Optimizer, batches: Batches, seconds: float
) -> None:
    """Calls `step` for `seconds`. The learning rate warms up, holds, then falls linearly to 0."""
    workers = min(12, max(1, (os.cpu_count() or 1) - 2))
    loader = iter(DataLoader(batches, batch_size=None, num_workers=workers))
    batch, graph = next(loader).to(DEVICE), None
    if DEVICE == "cuda":
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            for _ in range(3):  # compile and tune before capturing
                step(batch)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            figures = step(batch)
    start, steps, tokens = time.monotonic(), 0, 0
    while (progress := (time.monotonic() - start) / seconds) < 1:
        steps, fresh = steps + 1, next(loader)
        tokens += int((fresh[0].numpy() != PAD).sum())
        batch.copy_(fresh)
        optimizer.scale.fill_(min(steps / 100, 1, (1 - progress) / 0.7))
        if graph:
            graph.replay()
        else:
            figures = step(batch)
        if steps % 500 == 1:
            print(
                f"{progress:4.0%} step {steps}", *(f"{x:.4f}" for x in figures.tolist()), flush=True
            )
    print(f"trained for {steps} steps on {tokens:,} tokens")
