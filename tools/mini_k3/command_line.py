"""The arguments that all of the recipe's commands take."""

from argparse import ArgumentParser
from pathlib import Path


def make_parser(description: str | None) -> ArgumentParser:
    parser = ArgumentParser(description=description)
    parser.add_argument("model", type=Path, help="the model's folder")
    parser.add_argument(
        "--wordnet",
        type=Path,
        default=Path("/usr/share/wordnet"),
        help="WordNet 3.0's database (default: %(default)s, from Debian's wordnet-base)",
    )
    return parser
