"""The rule registry as text, as data, and as the manual's page."""

import textwrap
from collections.abc import Iterator
from itertools import groupby

from mif.lint.registry import Rule, RuleSample, Symlink
from mif.lint.samples import normalize_sample
from mif.report.terminal import TerminalStyle, table


def _severity(rule: Rule) -> str:
    okf = f"{rule.okf_severity} under OKF" if rule.okf_severity and rule.okf_severity != rule.severity else ""
    return ", ".join(filter(None, (rule.severity, okf))) if rule.severity else f"{rule.okf_severity}, OKF only"


def _source(rule: Rule) -> str:
    return (
        f"MIF {rule.spec}" if rule.spec[:1].isdigit() or rule.spec.startswith("App") else rule.spec or "this tool's own"
    )


def sample_text(sample: RuleSample, other: RuleSample) -> str:
    """A sample as it is shown. Files that the other sample has too, and that say nothing, are left out."""
    shown = []
    for name, content in normalize_sample(sample).items():
        text = content.decode("ascii", "backslashreplace") if isinstance(content, bytes) else content
        label = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
        if isinstance(content, Symlink):
            shown.append(f"# {label} is a symlink to {content}")
        elif isinstance(sample, str):
            shown.append(text.rstrip())
        elif text or name not in normalize_sample(other):
            shown.append(f"# {label}\n{text}".rstrip())
    return "\n\n".join(shown) or "# " + ", ".join(normalize_sample(sample))


def format_rule_table(rules: list[Rule], style: TerminalStyle) -> list[str]:
    rows = [
        (rule.name, style(rule.severity or "okf", rule.severity or "dim"), "fix" if rule.fixes else "", rule.summary)
        for rule in rules
    ]
    return table(("RULE", "SEVERITY", "", "FINDS"), rows, style)


def format_rule_details(rule: Rule, style: TerminalStyle) -> Iterator[str]:
    yield f"{style(rule.name, 'bold')}  ({_severity(rule)}; {rule.subject}; {_source(rule)})"
    for paragraph in (*rule.explanation.split("\n\n"), *([f"Fixes: {rule.fixes}."] if rule.fixes else [])):
        yield "\n" + textwrap.fill(paragraph, 100)
    for title, look, sample, other in (("Bad", "bad", rule.bad, rule.good), ("Good", "good", rule.good, rule.bad)):
        yield f"\n{style(title + ':', look)}\n\n{textwrap.indent(sample_text(sample, other), '    ')}"


def serialize_rule(rule: Rule) -> dict[str, object]:
    return {
        "name": rule.name,
        "severity": rule.severity,
        "okfSeverity": rule.okf_severity,
        "subject": rule.subject,
        "section": _source(rule),
        "summary": rule.summary,
        "explanation": rule.explanation,
        "fixes": rule.fixes or None,
        "bad": sample_text(rule.bad, rule.good),
        "good": sample_text(rule.good, rule.bad),
    }


def format_rules_markdown(rules: list[Rule]) -> Iterator[str]:
    yield "# Rules\n\n<!-- Made by `mif rule --format markdown`. -->\n"
    yield (
        "A sample shows the frontmatter that matters, and the body after a `---` line. The "
        "required keys are understood."
    )
    yield "`--select`, `--ignore` and mif.toml take a rule's name, a subject, or a pattern such as `relationship-*`.\n"
    yield "| Rule | Subject | Severity | Fix | Finds |\n|---|---|---|---|---|"
    for rule in rules:
        yield (
            f"| [`{rule.name}`](#{rule.name}) | {rule.subject} | {_severity(rule)} | {'yes' if rule.fixes else ''} "
            f"| {rule.summary} |"
        )
    for subject, own in groupby(rules, lambda rule: rule.subject):
        yield f"\n## {subject}"
        for rule in own:
            yield (
                f"\n### {rule.name}\n\n{_severity(rule).capitalize().replace('okf', 'OKF')}. Source: "
                f"{_source(rule)}.\n\n{rule.explanation}"
            )
            if rule.fixes:
                yield f"\nFixes: {rule.fixes}."
            yield (
                f"\nBad:\n\n```yaml\n{sample_text(rule.bad, rule.good)}\n```\n\nGood:\n\n```yaml\n"
                f"{sample_text(rule.good, rule.bad)}\n```"
            )
