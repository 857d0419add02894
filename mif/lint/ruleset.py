"""Load all rules, determine which are enabled under given settings, and run their checks."""

from importlib import import_module
from typing import Any, get_args

from mif.config import Severity
from mif.lint.context import ClockContext, FileContext, LinkContext
from mif.lint.registry import CHECKS, RULES, CheckScope, Rule, RuleCheck, RuleProblem, resolve_rule_selectors
from mif.lint.settings import LintSettings
from mif.syntax.source import SourceFile
from mif.system.paths import GlobSet

# The modules of `mif.lint.rules`. Fixes are applied in this order, so that earlier fixes simplify later ones.
RULE_SUBJECTS = (
    "reading", "keys", "fields", "identity", "temporal", "mirror", "relationships", "links", "metadata", "namespaces",
    "jsonld", "freshness", "ontologies", "layout", "okf",
)  # fmt: skip
# The warnings that are errors in the strict mode of MIF 4.3.
_STRICT_ONTOLOGY_RULES = {"namespace-undeclared", "attribute-undeclared", "relationship-metadata-undeclared"}
# Bounds the memory of the check cache in a bundle with many different key combinations.
_MAX_CACHED_TRIGGER_COMBINATIONS = 4096

# Importing a rule module registers its rules and checks.
for _subject in RULE_SUBJECTS:
    import_module(f"mif.lint.rules.{_subject}")

ORDERED_RULES = sorted(RULES.values(), key=lambda rule: RULE_SUBJECTS.index(rule.subject))
_RULE_INDEX_BY_NAME = {rule.name: index for index, rule in enumerate(ORDERED_RULES)}
ORDERED_CHECKS = sorted(CHECKS, key=lambda check: _RULE_INDEX_BY_NAME[check.rule_name])


class RuleSet:
    """The rules that are enabled under `settings`, with their severities and checks.

    The `run_*` methods apply neither suppression comments nor `per-path-ignores`; see `locator` and `is_ignored`.
    """

    def __init__(self, settings: LintSettings) -> None:
        self.lint_settings = settings
        self.severities = _resolve_severities(settings)
        per_path_ignores = {} if settings.options.exhaustive else settings.config.per_path_ignores
        self.path_ignores = [
            (GlobSet([pattern]), resolve_rule_selectors(selectors)) for pattern, selectors in per_path_ignores.items()
        ]
        self._checks_by_scope: dict[CheckScope, list[RuleCheck]] = {scope: [] for scope in get_args(CheckScope)}
        for check in ORDERED_CHECKS:
            is_enabled = check.rule_name in self.severities and check.profile in (None, settings.profile)
            if is_enabled and (not check.required_setting or getattr(settings, check.required_setting)):
                self._checks_by_scope[check.scope].append(check)
        self._checks_by_triggers: dict[tuple[CheckScope, tuple[str, ...]], list[RuleCheck]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the settings; a worker process rebuilds the rest."""
        return RuleSet, (self.lint_settings,)

    def is_ignored(self, path: str, rule: str) -> bool:
        """Return whether `per-path-ignores` disables `rule` for `path`."""
        return any(rule in ignored_rules and globs.matches(path) for globs, ignored_rules in self.path_ignores)

    def run_file_checks(self, file: FileContext) -> list[RuleProblem]:
        """Run the file checks that `file` triggers."""
        checks = self._get_triggered_checks("file", file.get_triggers())
        return [(check.rule_name, problem) for check in checks for problem in check.function(file)]

    def run_clock_checks(self, context: ClockContext) -> list[RuleProblem]:
        """Run the clock checks that `context` triggers."""
        checks = self._get_triggered_checks("clock", context.get_triggers())
        return [(check.rule_name, problem) for check in checks for problem in check.function(context)]

    def run_link_checks(self, context: LinkContext) -> list[RuleProblem]:
        """Run the link checks that `context` triggers."""
        checks = self._get_triggered_checks("links", context.get_triggers())
        return [(check.rule_name, problem) for check in checks for problem in check.function(context)]

    def run_bundle_checks(self) -> list[tuple[SourceFile, RuleProblem]]:
        """Run all bundle checks. Return each problem with the file that it is in."""
        return [
            (source, (check.rule_name, problem))
            for check in self._checks_by_scope["bundle"]
            for source, problem in check.function(self.lint_settings)
        ]

    def _get_triggered_checks(self, scope: CheckScope, triggers: tuple[str, ...]) -> list[RuleCheck]:
        """Return the checks of `scope` that have any of `triggers`. Cached, because many files share their triggers."""
        cache_key = (scope, triggers)
        checks = self._checks_by_triggers.get(cache_key)
        if checks is None:
            checks = [
                check
                for check in self._checks_by_scope[scope]
                if any(trigger in triggers for trigger in check.triggers)
            ]
            if len(self._checks_by_triggers) < _MAX_CACHED_TRIGGER_COMBINATIONS:
                self._checks_by_triggers[cache_key] = checks
        return checks


def rules(selector: str | None = None) -> list[Rule]:
    """Return all rules, or those that match `selector`: a rule name, a subject or a glob."""
    names = resolve_rule_selectors([selector or "*"])
    return [rule for rule in ORDERED_RULES if rule.name in names]


def get_cross_file_rules() -> set[str]:
    """Return the names of the rules with a link check, which cannot run on a file outside a bundle."""
    return {check.rule_name for check in ORDERED_CHECKS if check.scope == "links"}


def _resolve_severities(settings: LintSettings) -> dict[str, Severity]:
    """Return the severity of each enabled rule. The `select` option overrides `select` and `ignore` in mif.toml."""
    config = settings.config
    options = settings.options
    if options.exhaustive and settings.profile == "mif":
        return {rule.name: severity for rule in ORDERED_RULES if (severity := rule.severity or rule.okf_severity)}
    severities = {rule.name: severity for rule in ORDERED_RULES if (severity := rule.get_severity(settings.profile))}
    if options.exhaustive:
        return severities
    if settings.profile == "okf" and settings.okf_version == (0, 1):
        # Later OKF versions allow consumers to skip a file without frontmatter.
        severities["frontmatter-missing"] = "error"
    strict_severities: dict[str, Severity] = dict.fromkeys(_STRICT_ONTOLOGY_RULES & severities.keys(), "error")
    if config.strict_ontologies:
        severities |= strict_severities
    for selector, severity in config.severity.items():
        severities |= dict.fromkeys(resolve_rule_selectors([selector]) & severities.keys(), severity)
    if options.strict_ontologies:  # Unlike the setting, the option overrides `[severity]`.
        severities |= strict_severities
    configured_rules = resolve_rule_selectors(config.select or ["*"]) - resolve_rule_selectors(config.ignore)
    selected_rules = resolve_rule_selectors(options.select) or configured_rules
    enabled_rules = selected_rules - resolve_rule_selectors(options.ignore)
    return {name: severity for name, severity in severities.items() if name in enabled_rules}
