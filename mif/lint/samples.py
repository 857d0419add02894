"""Build rule samples, and expand their abbreviated form into complete files."""

from mif.lint.registry import RuleSample, Symlink, VerbatimFile

_DEFAULT_BODY = "Text.\n"


def normalize_sample(sample: RuleSample) -> dict[str, str | bytes]:
    """Return `sample` as a mapping from file names to abbreviated contents."""
    return {"concept.md": sample} if isinstance(sample, str) else sample


def build_sample_files(sample: RuleSample) -> dict[str, str | bytes]:
    """Return the files of `sample`, adding the required keys and the body that each concept omits."""
    return {
        name: _complete_file(name, content, id_number)
        for id_number, (name, content) in enumerate(normalize_sample(sample).items(), 1)
    }


def build_relationship_sample(relationship_type: str, target: str, extra_yaml: str = "") -> str:
    """Return a sample with one relationship and its mirror. `extra_yaml` is inserted directly after the target."""
    return (
        f"relationships:\n  - type: {relationship_type}\n    target: {target}{extra_yaml}\n---\n"
        f"## Relationships\n\n- {relationship_type} [Other]({target})"
    )


def _complete_file(name: str, content: str | bytes, id_number: int) -> str | bytes:
    """Return `content` as a complete concept, or unchanged if it is not an abbreviated markdown file."""
    if isinstance(content, bytes | VerbatimFile | Symlink) or not name.endswith(".md"):
        return content
    frontmatter, delimiter, body = f"\n{content}\n".partition("\n---\n")
    defaults = {"id": f"00000000-0000-4000-8000-{id_number:012}", "type": "semantic", "created": "2026-01-01T00:00:00Z"}
    lines = [f"{key}: {value}" for key, value in defaults.items() if f"\n{key}:" not in frontmatter]
    frontmatter = frontmatter.strip("\n")
    if frontmatter:
        lines.append(frontmatter)
    return "\n".join(["---", *lines, "---", "", body if delimiter else _DEFAULT_BODY])
