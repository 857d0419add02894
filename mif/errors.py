"""The exceptions that the public API raises."""


class MifError(Exception):
    """An operation failed. The command line exits with code 1."""


class UsageError(MifError):
    """The call is invalid: a bad option or configuration, a missing path, or no concepts. The exit code is 2."""


class InvalidSchemaError(UsageError):
    """The JSON Schema at `path` cannot be compiled. `reason` describes the error without naming the file."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path} is {self.reason}"
