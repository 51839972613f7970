"""Trains the tokenizer into the model's folder, and shows a few documents of the corpus."""

from tools.mini_k3 import facts
from tools.mini_k3.command_line import make_parser
from tools.mini_k3.corpus import Corpus
from tools.mini_k3.tokenizer import Tokenizer, train_bpe

DOCUMENTS = 30_000


def main() -> None:
    arguments = make_parser(__doc__).parse_args()
    corpus = Corpus(facts.load(arguments.wordnet), seed=0)
    documents = [corpus.document() for _ in range(DOCUMENTS)]
    parts = (part for document in documents for part, _ in document.segments)
    arguments.model.mkdir(parents=True, exist_ok=True)
    train_bpe((part for part in parts if isinstance(part, str)), arguments.model)
    tokenizer = Tokenizer(arguments.model)
    for document in documents[:5]:
        ids, _ = document.tokens(tokenizer)
        print(tokenizer.decode(ids), end="\n\n")


if __name__ == "__main__":
    main()
