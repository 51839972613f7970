"""Serves folders as repositories: python3 -m tools.mock_hub moonshotai/Kimi-K3=models/mini-k3"""

import argparse
import threading
from pathlib import Path

from .faults import ALL, Faults
from .manners import ETAGS, FACTS, MIRRORS, Manners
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
    parser.add_argument("--stale-token", action="append", default=[], help="always gets 401")
    parser.add_argument(
        "--bind-ranges",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="sign a URL only for the range that it was resolved with",
    )
    parser.add_argument("--mirror", choices=MIRRORS, help="; ".join(map(" ".join, MIRRORS.items())))
    parser.add_argument("--content-etag", choices=ETAGS, default="xet")
    parser.add_argument("--omit-header", action="append", choices=FACTS, default=[])
    parser.add_argument("--other-files", type=Path, metavar="FOLDER", help="served, but not listed")
    parser.add_argument("--other-commit", help="sent as X-Repo-Commit")
    args = parser.parse_args()

    repositories = {}
    for text in args.repositories:
        name, _, folder = text.partition("=")
        repositories[name] = Repository.read(Path(folder))
        repositories[name].token = args.token
        repositories[name].other_commit = args.other_commit
        if args.other_files:
            repositories[name].other_files = Repository.read(args.other_files).files
    hub = MockHub(repositories, args.port)
    hub.faults = Faults(args.seed, args.faults, args.rate)
    hub.manners = Manners(
        args.bind_ranges, args.stale_token, args.mirror, args.content_etag, args.omit_header
    )
    print(f"export HF_ENDPOINT={hub.url}", flush=True)
    threading.Event().wait()


main()
