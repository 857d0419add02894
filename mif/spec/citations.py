"""Builds citations from bare URLs."""

import re
from urllib.parse import quote

from mif.spec.schemas import Schema
from mif.syntax.data import JsonObject

# The common case, which needs neither encoding nor validation.
_SIMPLE_URL = re.compile(r"https?://[A-Za-z0-9.-]+(?:/[A-Za-z0-9._~/?=&:,+-]*)?")
# The groups are the scheme with the authority, the path with the query, and the fragment.
_URL_PARTS = re.compile(
    r"([a-zA-Z][a-zA-Z0-9+.-]*://[^/?#\s]*|(?:mailto|doi|urn(?!:mif:)):(?=\S+$))([^#\n]*)(?:#(.*))?"
)
_UNESCAPED_PERCENT = re.compile("%(?![0-9a-fA-F]{2})")
_SAFE_CHARACTERS = "%/?:@!$&'()*+,;=~"
_URI_SCHEMA = Schema({"format": "uri"})


def normalize_url(text: str) -> str | None:
    """Return `text` as a valid URI, percent-encoded where necessary, or None if it is not a URL."""
    if _SIMPLE_URL.fullmatch(text):
        return text
    match = _URL_PARTS.fullmatch(text.strip())
    if not match:
        return None
    origin, path, fragment = match.groups()
    url = _percent_encode(origin, _SAFE_CHARACTERS + "[]")  # Brackets enclose an IPv6 address.
    url += _percent_encode(path, _SAFE_CHARACTERS)
    if fragment is not None:
        url += "#" + _percent_encode(fragment, _SAFE_CHARACTERS)
    return url if _URI_SCHEMA.is_valid(url) else None


def build_website_citation(url: str, title: object, role: str) -> JsonObject:
    """Return a citation of `url`. The URL is also the title if `title` is blank or not a string."""
    title = title if type(title) is str and title.strip() else url
    return {"@type": "Citation", "citationType": "website", "citationRole": role, "title": title, "url": url}


def _percent_encode(text: str, safe_characters: str) -> str:
    """Percent-encode `text`, keeping the escape sequences that it already has."""
    return quote(_UNESCAPED_PERCENT.sub("%25", text), safe=safe_characters)
