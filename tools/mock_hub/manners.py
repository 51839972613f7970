"""The ways in which hubs and mirrors differ, though none of them is at fault."""

from collections.abc import Collection
from dataclasses import dataclass

MIRRORS = {
    "direct": "serves files itself, with their digests as ETags",
    "relay": "serves files itself, with the content server's ETags",
    "chain": "redirects to a hub on another port, which redirects again",
}
ETAGS = ("xet", "md5", "sha256")
FACTS = ("X-Repo-Commit", "X-Linked-Etag", "X-Linked-Size", "X-Xet-Hash", "ETag")


@dataclass
class Manners:
    # A URL that was resolved with a range is signed for that range alone.
    binds_ranges: bool = True
    # They get 401, even for a public repository.
    stale_tokens: Collection[str] = ()
    mirror: str | None = None
    content_etag: str = "xet"
    omitted_headers: Collection[str] = ()
