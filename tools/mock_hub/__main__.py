"""Serves folders as repositories: python3 -m tools.mock_hub moonshotai/Kimi-K3=models/mini-k3"""

import argparse
import threading
from pathlib import Path

from .faults import ALL, Faults
from .repository import Repository
from .server import MockHub


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="+", metavar="OWNER/NAME=FOLDER")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--faults", nargs="*", choices=ALL, default=[])
    parser.add_argument("--rate", type=float, default=0.2, help="of requests that go wrong")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--token", help="makes the repositories gated")
    args = parser.parse_args()

    repositories = {}
    for text in args.repositories:
        name, _, folder = text.partition("=")
        repositories[name] = Repository.read(Path(folder))
        repositories[name].token = args.token
    hub = MockHub(repositories, args.port)
    hub.faults = Faults(args.seed, args.faults, args.rate)
    print(f"export HF_ENDPOINT={hub.url}", flush=True)
    threading.Event().wait()


main()
