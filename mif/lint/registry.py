"""Define the rule registry, which is the single source for the linter, `mif rule`, the manual and the rule tests.

A rule has a name, severities, documentation and samples. One or more checks report problems under its name. The scope
of a check determines its argument and when it runs again:

    file     a `FileContext`: one file and the settings; the findings are cached by content
    clock    a `ClockContext`: one file's metadata and the time; runs on every check
    links    a `LinkContext`: one file's metadata and the index; runs when the file or a file it refers to changes
    bundle   the `LintSettings`, with the file list, configuration and ontologies; yields (source, problem) pairs

A check must take its inputs, including the time, from its argument. Otherwise its cached findings can become stale.
"""

from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any, Literal

from msgspec import Struct

from mif.config import Profile, Severity
from mif.edit.operations import Edit, SetValue
from mif.errors import UsageError
from mif.messages import format_code, format_suggestion
from mif.syntax.data import KeyPath
from mif.syntax.errors import ReadFault
lazy from mif.lint.fix_context import FixContext
lazy from mif.model.concept import Concept

# A check runs only if its context has one of the check's triggers. The "!" keeps these distinct from key names.

# Triggers of file checks, in addition to top-level keys. `FileContext.get_triggers` defines when each applies.
TRIGGER_ANY = "!any"
TRIGGER_READ_ERROR = "!read-error"
TRIGGER_RESERVED_FILE = "!reserved"
TRIGGER_SCHEMA_FAILURE = "!schema"
TRIGGER_UNKNOWN_KEYS = "!unknown-keys"
TRIGGER_COMPLEX_YAML = "!complex-yaml"
TRIGGER_INVALID_TIMELINE = "!invalid-timeline"
TRIGGER_SUPPRESSION_COMMENTS = "!comments"
TRIGGER_URNS = "!urns"
TRIGGER_TEXT = "!text"
TRIGGER_HASH_IN_YAML = "!hash-in-yaml"
TRIGGER_SECOND_FRONTMATTER = "!second-frontmatter"
TRIGGER_ARCHIVE_NOTICE = "!archive-notice"
TRIGGER_WIKI_LINKS = "!wiki-links"
TRIGGER_CITATIONS_SECTION = "!citations-section"
TRIGGER_MIRROR_MISMATCH = "!mirror-mismatch"

# Triggers of link checks, in addition to relationship types. See `LinkContext.get_triggers`.
TRIGGER_FRAGMENT = "!fragment"
TRIGGER_MALFORMED_LINK = "!malformed"
TRIGGER_UNDEFINED_LABEL = "!undefined-label"
TRIGGER_INDEX_FILE = "!index-file"
TRIGGER_UNRESOLVED_REFERENCE = "!unresolved"
TRIGGER_DUPLICATE_ID = "!duplicate-id"
TRIGGER_ARCHIVED_ORIGINAL = "!original"
TRIGGER_URN_TARGET = "!urn-target"
TRIGGER_ONTOLOGY = "!ontology"

# Trigger of clock checks, in addition to `TRIGGER_ANY`: the concept's strength or state can change over time.
TRIGGER_TIME_DEPENDENT = "!time-dependent"

# The first element of a `Problem.location` whose other elements are canonical temporal key names. The problem is
# located at the first of those keys that the file has, under any spelling and at any depth below `temporal`.
TEMPORAL_KEY_MARKER = "!temporal-key"

# The markdown profile runs the rules of these subjects, at their OKF severities, with the exceptions below.
_MARKDOWN_SUBJECTS = ("reading", "links")
_BUNDLE_ONLY_RULES = ("extension-unread", "link-outside-bundle", "symlink-unfollowed")
_OTHER_MARKDOWN_RULES = ("house-schema-violated", "house-schema-unused", "path-case-collision")

# Not a `type` statement, because it is passed to `get_args`.
CheckScope = Literal["file", "clock", "links", "bundle"]
# Frontmatter lines, optionally followed by a `---` line and a body; or a mapping from file names to such samples.
# Not a `type` statement, because it annotates fields of the public `Rule` struct.
RuleSample = str | dict[str, str | bytes]
# A problem with the name of its rule.
type RuleProblem = tuple[str, Problem]
# An alias is evaluated lazily, so unlike a `Struct` annotation it does not trigger the import of `FixContext`.
type _EditBuilder = Callable[[FixContext], Sequence[Edit]]


class VerbatimFile(str):
    """The complete content of a sample file, to which no required keys are added."""


class Symlink(str):
    """The target path of a sample file that is a symlink."""


class Fix(Struct):
    """An automatic fix for a problem. Its callables run only when fixes are planned.

    `fix_safety` defines what `is_safe` means, and the fixer verifies it. `repair` is for read errors that no key path
    edit can fix: it returns the repaired file, or None if it cannot repair it.
    """

    is_safe: bool
    build_edits: _EditBuilder = lambda _: ()
    repair: Callable[[Concept], Concept | None] | None = None


class Problem(Struct):
    """A violation that a check reports.

    `location` is a key path or a span of the text. It is converted to a line and column only if the problem becomes a
    finding. With `on_key`, the finding points at the key instead of its value. `code` is the problem's code in MIF
    4.3. `key` replaces `location` as the finding's key, for a missing or inherited definition.
    """

    location: KeyPath | range
    message: str
    fix: Fix | None = None
    on_key: bool = False
    code: str | None = None
    key: str = ""

    @classmethod
    def from_read_error(cls, error: ReadFault, fix: Fix | None = None) -> Problem:
        """Return a problem with the span and message of `error`."""
        return cls(range(error.start, error.end), error.message, fix)


class Rule(Struct):
    """A lint rule and its documentation.

    `severity` applies under the MIF profile and `okf_severity` under OKF; None disables the rule for that profile.
    `subject` is the group that selectors can name. `bad` is a sample that violates the rule; `good` is one that passes.
    """

    name: str
    severity: Severity | None
    okf_severity: Severity | None
    subject: str
    spec: str
    text: str
    fixes: str
    bad: RuleSample
    good: RuleSample

    @property
    def summary(self) -> str:
        """The first paragraph of `text`, on one line."""
        return " ".join(self.text.partition("\n\n")[0].split())

    @property
    def explanation(self) -> str:
        """The whole `text`, with each paragraph on one line."""
        return "\n\n".join(" ".join(paragraph.split()) for paragraph in self.text.split("\n\n"))

    def get_severity(self, profile: Profile) -> Severity | None:
        """Return the default severity under `profile`, or None if the rule does not apply to it."""
        if profile == "markdown":
            return self.okf_severity if self._applies_to_markdown() else None
        return self.severity if profile == "mif" else self.okf_severity

    def _applies_to_markdown(self) -> bool:
        """Return whether the rule needs neither MIF's nor OKF's keys and layout."""
        if self.subject in _MARKDOWN_SUBJECTS:
            return self.name not in _BUNDLE_ONLY_RULES
        return self.name in _OTHER_MARKDOWN_RULES


class RuleTraits(Struct, frozen=True, kw_only=True):
    """Properties of a rule that the linter and the fixer act on. They are not part of the public `Rule`."""

    # Clock findings are dropped for superseded concepts.
    skips_superseded: bool = False
    # The link checks read the anchors of other files, which are therefore loaded in advance.
    reads_anchors: bool = False
    # Findings may be caused by a missing `[links] base` setting.
    depends_on_link_base: bool = False
    # The rule does not apply to JSON-LD documents.
    is_markdown_only: bool = False
    # A finding without a fix at one of these keys means that no fix can make the file valid.
    blocking_keys: tuple[str, ...] = ()
    # The fix replaces the concept's id, and so changes the references in other files.
    fix_replaces_id: bool = False
    # The rule reports references to slug ids. They are updated when the target's id is replaced.
    reports_slug_references: bool = False
    # The fix reads commit times from git.
    fix_reads_history: bool = False
    # What the fix inserts with assumed values, as the subject of a note to the user.
    assumed_keys_description: str = ""


_DEFAULT_TRAITS = RuleTraits()


class RuleCheck(Struct):
    """A check function and the conditions under which it runs. See `register_check`."""

    rule_name: str
    function: Callable[..., Iterable[Any]]
    scope: CheckScope
    triggers: tuple[str, ...]
    profile: Profile | None
    required_setting: str


# Filled when `ruleset` imports the rule modules.
RULES: dict[str, Rule] = {}
RULE_TRAITS: dict[str, RuleTraits] = {}
CHECKS: list[RuleCheck] = []


def register_rule[F: Callable[..., Any]](
    name: str,
    severity: Severity | None,
    *,
    spec: str,
    bad: RuleSample,
    good: RuleSample,
    triggers: str | tuple[str, ...] = TRIGGER_ANY,
    scope: CheckScope = "file",
    okf_severity: Severity | None = None,
    profile: Profile | None = None,
    required_setting: str = "",
    fixes: str = "",
    traits: RuleTraits = _DEFAULT_TRAITS,
) -> Callable[[F], F]:
    """Return a decorator that registers a rule, with the decorated function as its first check.

    The function's docstring is the rule's user documentation, and the name of its module is the rule's subject. See
    `Rule`, `RuleTraits` and `register_check` for the parameters.
    """

    def register(function: F) -> F:
        RULES[name] = Rule(
            name=name,
            severity=severity,
            okf_severity=okf_severity,
            subject=function.__module__.rpartition(".")[2],
            spec=spec,
            text=function.__doc__ or "",
            fixes=fixes,
            bad=bad,
            good=good,
        )
        RULE_TRAITS[name] = traits
        decorator = register_check(
            name, triggers=triggers, scope=scope, profile=profile, required_setting=required_setting
        )
        return decorator(function)

    return register


def register_check[F: Callable[..., Any]](
    name: str,
    *,
    triggers: str | tuple[str, ...] = TRIGGER_ANY,
    scope: CheckScope = "file",
    profile: Profile | None = None,
    required_setting: str = "",
) -> Callable[[F], F]:
    """Return a decorator that registers a check for the existing rule `name`.

    The check runs when its context has any of `triggers`. `profile` restricts it to one profile. `required_setting`
    names a `LintSettings` attribute that must be truthy.
    """

    def register(function: F) -> F:
        CHECKS.append(
            RuleCheck(
                rule_name=name,
                function=function,
                scope=scope,
                triggers=(triggers,) if isinstance(triggers, str) else triggers,
                profile=profile,
                required_setting=required_setting,
            )
        )
        return function

    return register


def resolve_rule_selectors(selectors: Iterable[str]) -> set[str]:
    """Return the names of the rules that match `selectors`: rule names, subjects or globs such as `relationship-*`.

    Raise `UsageError` if a selector matches no rule.
    """
    names: set[str] = set()
    for selector in selectors:
        matches = {name for name, rule in RULES.items() if selector == rule.subject or fnmatchcase(name, selector)}
        if not matches:
            hint = format_suggestion(selector, RULES) or "; see `mif rule`"
            raise UsageError(f"there is no rule {format_code(selector)}{hint}")
        names |= matches
    return names


def build_set_fix(key_path: KeyPath, value: Any, *, safe: bool) -> Fix:
    """Return a fix that sets `key_path` to `value`."""
    return Fix(is_safe=safe, build_edits=lambda _: [SetValue(key_path, value)])
