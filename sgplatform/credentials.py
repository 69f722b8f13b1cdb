"""Keeps the credentials that a URL may hold out of messages, the catalog and the graph."""

import re

_SCHEME = r"\b[a-z][a-z0-9+.-]+:"
_CREDENTIALS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # A secret may hold "/" and "@", and `Path` turns "//" into "/". A bucket has no port.
        rf"({_SCHEME}/+)(?!arn:|\[)[^\s/:@]*:(?!\d+/)\S*@",
        r"(\b(?:s3a?|gs|gcs|az|abfss?|hf):/+)(?!arn:)[^\s/:@]*:\S*@",
        # A token in place of a user. Azure names a container there, and HDFS a plain user.
        rf"((?!(?:az|abfss?|adl|hdfs):){_SCHEME}//)[^\s/:@]+@",
        # Signed addresses. In a glob, "?" is not followed by a name and "=".
        rf"({_SCHEME}/[^\s?]*)\?[\w-]+=[^\s'\"]*",
    )
]


def without_credentials(text: str) -> str:
    """The text with the user, password and query taken out of each URL in it."""
    if ":/" in text:
        for pattern in _CREDENTIALS:
            text = pattern.sub(r"\1", text)
    return text
