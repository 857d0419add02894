"""The lint rules, one module per subject. `mif.lint.ruleset` lists the subjects and imports their modules.

Module names are public: each is a subject that `--select` accepts. The docstring of a `@register_rule` function is
the rule's user documentation, shown by `mif rule` and copied to docs/rules.md. Its first paragraph is the summary.
A check runs only when one of its `triggers` applies, so it may index a key that it names as its trigger.
"""
