"""Syntax fragments that mutators insert into an input. Random bytes would rarely produce them."""

MARKDOWN_FRAGMENTS = [
    "[[", "]]", "[[b]]", "[[d/c|l]]", "![[p.png]]", "[", "]", "](", ")", "(", "[b](b.md)", "[c](<d/c.md>)", "[x]",
    "[x]: ", "\n[x]: b.md\n", "[^1]", "\n[^1]: ", "<a href=", "<img src='d/p.png'>", "<", ">", "<!--", "-->",
    "<div>\n", "<pre>", "b.md", "d/c.md", "gone.md", "/", "./", "../", "#", "#top", "?", "%20", "%", "&amp;", "&#98;",
    "\\", "$", "$$", "`", "|", "\n```\n", "\n~~~\n", "\n", "\n\n", "\r\n", "\r", "\t", " ", "    ", "\n- ", "\n  - ",
    "\n1. ", "\n* ", "\n> ", "\n---\n", "\n===\n", "\n# ", "\n### ", "\n## Relationships\n", "\n- uses [B](/b.md)\n",
    "\n- [g](gone.md)\n", "*", "_", "'", "\"", "{#a}", "!", ":", "\u00e9", "e\u0301", "\u00a0", "\u2028", "\ufeff",
    "\f", "\u0000",
]  # fmt: skip

# For mutating a whole concept: mostly YAML syntax.
CONCEPT_FRAGMENTS = [
    "\n", "\r\n", "---\n", ": ", "- ", "  ", "# c", "|\n", "&a ", "*a", "[", "]", "{", "}", ", ", "'", '"', "no", "1_0",
    "null", "tags: a, b\n", "id: x\n", "```", "<!--", "[[b]]", "urn:mif:b", "sources: [{resource: b.md}]\n", "é",
    "\x00", "\t",
]  # fmt: skip
