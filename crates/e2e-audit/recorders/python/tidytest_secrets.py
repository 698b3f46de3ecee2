"""Masks the secrets in URIs. The Rust and JavaScript versions use the same patterns."""

import re

URI = re.compile(r"""[a-zA-Z][\w+.-]*://[^\s<>`]*[^\s<>`"'\]),.;:]""", re.ASCII)
USER = re.compile(r"://(?:[^/?#\s]*|[^/?#:\[\s]+:\d*[^\d/?#\s][^@\s]*)@", re.ASCII)
QUERY = re.compile(r"\{?[?#].*", re.DOTALL)
PARAMETER = re.compile(
    r"\{[?&#][\w,*]+\}|[?&#][^&#=]*=\{\w+\}|([?&#][^&#=]*=)(?:[^&#{]|\{[^&])*|([?&])[^&#={]+", re.ASCII
)


def mask_uri(uri: str) -> str:
    """Puts `*` in place of the user part and of each value in the query. A template's variables stay."""

    def mask(found: re.Match[str]) -> str:
        return f"{start}*" if (start := found[1] or found[2]) else found[0]

    return QUERY.sub(lambda query: PARAMETER.sub(mask, query[0]), USER.sub("://*@", uri))


def mask_text(text: str) -> str:
    """Masks each URI in `text`."""
    return URI.sub(lambda uri: mask_uri(uri[0]), text)
