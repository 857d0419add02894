"""The error for a file that cannot be read or parsed, and the size limits of the parsers."""

MAX_FILE_BYTES = 16 << 20
MAX_FRONTMATTER_BYTES = 1 << 20
MAX_DEPTH = 64
MAX_NODES = 100_000


class ReadFault(Exception):
    """A file cannot be read or parsed.

    `rule` is the name of the lint rule that reports the error. `start` and `end` are character offsets in the text.
    """

    def __init__(self, rule: str, message: str, start: int = 0, end: int = 0) -> None:
        super().__init__(rule, message, start, end)
        self.rule = rule
        self.message = message
        self.start = start
        self.end = max(start, end)

    def __str__(self) -> str:
        return self.message


def build_file_size_fault(limit: int) -> ReadFault:
    """Return the error for a file that has more than `limit` bytes."""
    return ReadFault("limit-exceeded", f"the file is larger than {limit >> 20:,} MiB")
