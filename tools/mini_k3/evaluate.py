"""Measures a model's accuracy for each skill. Some of its wrong replies go to stderr.

A conversation is right only if greedy decoding gives every token of its last turn, thinking too.
"""

import sys

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence

from tools.mini_k3 import export, facts
from tools.mini_k3.command_line import make_parser
from tools.mini_k3.corpus import PLAIN, Corpus
from tools.mini_k3.model import MiniK3
from tools.mini_k3.sizes import CONTEXT, PAD
from tools.mini_k3.tokenizer import Tokenizer
from tools.mini_k3.training import DEVICE

Document = tuple[list[int], list[bool]]  # ids, and which of them the model must predict

# name: (the skills of the turns, whether tools are declared)
CASES = {skill: ([skill], False) for skill in PLAIN} | {
    "follow-up question": (["capital", "follow_up"], False),
    "name given earlier": (["introduction", "define", "recall"], False),
    "weather tool": (["weather"], True),
    "calculator tool": (["arithmetic"], True),
    "both tools at once": (["two_tools"], True),
    "tool not needed": (["capital"], True),
}
# name: (whether phrasings are held out, whether they are noisy)
WORDINGS = {
    "seen phrasings": (False, False),
    "the same with typos and noise": (False, True),
    "held-out phrasings": (True, False),
}
BATCH_ROWS = 50
LENGTH_STEP = 256  # the GPU kernels are tuned anew for each length
MISTAKES_SHOWN = 6


def first_mistakes(model: MiniK3, tokenizer: Tokenizer, documents: list[Document]) -> list[str]:
    """One description for each document that the model gets wrong."""
    ids = pad_sequence([torch.tensor(ids) for ids, _ in documents], True, PAD).to(DEVICE)
    learn = pad_sequence([torch.tensor(learn) for _, learn in documents], True).to(DEVICE)
    ids, learn = (F.pad(x, (0, -x.shape[1] % LENGTH_STEP)) for x in (ids, learn))
    hidden, _, _ = model(ids, torch.arange(ids.shape[1], device=DEVICE).expand_as(ids))
    guesses = model.lm_head(hidden).argmax(-1)
    wrong = (guesses[:, :-1] != ids[:, 1:]) & learn[:, 1:]
    mistakes = []
    for row, (tokens, _) in enumerate(documents):
        if wrong[row].any():
            at = int(wrong[row].nonzero()[0])
            before = tokenizer.decode(tokens[: at + 1])
            wanted = tokenizer.decode(tokens[at + 1 : at + 5])
            got = tokenizer.decode([int(guesses[row, at])])
            mistakes.append(f"{before[-300:]!r} wanted {wanted!r}, got {got!r}")
    return mistakes


def accuracy(model: MiniK3, tokenizer: Tokenizer, documents: list[Document]) -> float:
    documents = [(ids, learn) for ids, learn in documents if len(ids) <= CONTEXT]
    mistakes = []
    for start in range(0, len(documents), BATCH_ROWS):
        mistakes += first_mistakes(model, tokenizer, documents[start : start + BATCH_ROWS])
    for mistake in mistakes[:MISTAKES_SHOWN]:
        print(mistake, file=sys.stderr)
    return 1 - len(mistakes) / len(documents)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--samples", type=int, default=500, help="conversations for each figure")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.compiler.set_stance("force_eager")
    model, tokenizer = export.load(arguments.model).to(DEVICE), Tokenizer(arguments.model)
    corpus = Corpus(facts.load(arguments.wordnet), seed=1)
    print(f"| skill | {' | '.join(WORDINGS)} |\n|---{'|---' * len(WORDINGS)}|")
    for name, (plan, with_tools) in CASES.items():
        cells = [name.replace("_", " ")]
        for wording, (held_out, noisy) in WORDINGS.items():
            print(f"# {name}, {wording}", file=sys.stderr)
            corpus.rng.held_out, corpus.rng.noisy = held_out, noisy
            documents = [
                corpus.conversation(plan, with_tools, last_only=True).tokens(tokenizer)
                for _ in range(arguments.samples)
            ]
            cells.append(f"{accuracy(model, tokenizer, documents):.1%}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
