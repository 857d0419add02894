"""Infer one of MIF's three types from the words of a free-form OKF type."""

import re
from functools import lru_cache

from mif.model.vocabulary import to_kebab_case

_KEYWORDS_BY_TYPE = {
    "procedural": """procedural playbook runbook howto guide tutorial skill recipe procedure process workflow checklist
        walkthrough instruction sop cookbook quickstart migration troubleshooting protocol routine""",
    "episodic": """episodic incident event meeting release session postmortem retrospective retro changelog journal
        diary outage episode minute standup interview announcement conversation""",
    # Semantic is the default, so these only override a preceding keyword: an "Event Schema" is not an event.
    "semantic": "schema table metric reference definition policy template model glossary",
}
_TYPE_BY_KEYWORD = {word: mif_type for mif_type, words in _KEYWORDS_BY_TYPE.items() for word in words.split()}
# The hyphen in a keyword that is written as two words, such as "how-to".
_COMPOUND_HYPHEN = re.compile(
    r"\b(how|post|quick|play|run|check|change|stand)-(?=to\b|mortem|start|book|list|log|up\b)"
)


@lru_cache(maxsize=1024)
def infer_mif_type(okf_type: str) -> str:
    """Return the MIF type of the last keyword in `okf_type`, or semantic. An "Incident Playbook" is a playbook."""
    text = _COMPOUND_HYPHEN.sub(r"\1", to_kebab_case(okf_type))
    for word in reversed(re.findall(r"[a-z]+", text)):
        for singular in (word, word.removesuffix("s"), word.removesuffix("es")):
            if singular in _TYPE_BY_KEYWORD:
                return _TYPE_BY_KEYWORD[singular]
    return "semantic"
