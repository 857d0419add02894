"""Extraction and resolution of references."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mif
from mif.model.references import extract_references, find_reference_destinations
from mif.workspace.session import Workspace
from tests.support import make_concept, make_uuid

KIND_BY_TEMPLATE = {
    "[t]({})": "link",
    '[t](<{}> "a ](x) title")': "link",
    "[![i](https://example.org/i.png)]({})": "link",
    "![i]( {} )": "image",
    "[r]: {} 'title'": "definition",
    "> [q]:\n>   {}": "definition",
    '<a class="src=x" HREF="{}">t</a>': "html",
    "<div>\n<img\n  src={}>\n</div>": "html",
    "[[{}|label]]": "wikilink",
    "![[{}]]": "wikilink",
    "| a |\n|---|\n| [[{}\\|label]] |": "wikilink",
}
NON_REFERENCES = [
    "`[t]({})`",
    "```\n[[{}]]\n```",
    "$E[f]({})$",
    "$$\n[[{}]]\n$$",
    "<!-- <a href='{}'> -->",
    "`<img src={}>`",
    "    [r]: {}",
    "\\[[{}]]",
]


@settings(max_examples=400)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([*KIND_BY_TEMPLATE, *NON_REFERENCES]),
            st.sampled_from(["b.md", "/d/\u00e9(1).md#x", "../q%20r.md"]),
        ),
        max_size=5,
        unique_by=lambda part: part[0],
    ),
    st.sampled_from(["\n", "\r\n"]),
)
def test_destination_spans_match_source_text(parts, newline):
    body = "\n\n\U0001f4cc costs $5.\n\n".join(["Start.", *(template.format(target) for template, target in parts)])
    concept = mif.Concept("d/a.md", make_concept(body=body).replace("\n", newline).encode())
    destinations = sorted((span, reference.kind) for reference, span in find_reference_destinations(concept))
    assert [(kind, concept.text[start:end]) for (start, end), kind in destinations] == [
        (KIND_BY_TEMPLATE[template], target) for template, target in parts if template in KIND_BY_TEMPLATE
    ]


def test_destinations_include_frontmatter_references():
    frontmatter = f"relationships: [{{type: derived_from, target: '{make_uuid(2).upper()}'}}]"
    frontmatter += f"\nprovenance:\n  wasDerivedFrom: [urn:mif:{make_uuid(3)}]\nup: '[[b]]'"
    concept = mif.Concept("a.md", make_concept(frontmatter).encode())
    assert [
        (reference.kind, reference.name, reference.relation, concept.text[slice(*span)])
        for reference, span in find_reference_destinations(concept)
    ] == [
        ("relationship", f"urn:mif:{make_uuid(2)}", "derived-from", make_uuid(2).upper()),
        ("urn", f"urn:mif:{make_uuid(3)}", "", f"urn:mif:{make_uuid(3)}"),
        ("wikilink", "b", "", "b"),
    ]


def test_extract_references_handles_prices_and_bracketed_labels():
    body = "From $5, see [a](a.md) or US$6. As [[1]](b.md) says."
    assert [
        (reference.kind, reference.name) for reference in extract_references(mif.Concept("c.md", body.encode()))
    ] == [
        ("link", "a.md"),
        ("link", "b.md"),
    ]


@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("[[PLAN]]", "plan.md"),
        ("[[x/plan#Goals|it]]", "x/plan.md"),
        ("[[./plan]]", "d/plan.md"),
        ("[[twin]]", "d/twin.md"),
        ("[[Nick]]", "x/plan.md"),
        ("[[note]]", "x/note.memory.md"),
        (f"[[{make_uuid(2)}]]", "x/plan.md"),
        ("![[pic.png]]", "x/pic.png"),
        ("[c](/caf%C3%A9.md)", "cafe\u0301.md"),
        ("[s](/site/x/plan/)", "x/plan.md"),
        ("[s](/site/x/)", "x/index.md"),
        ("[s](../twin/)", "d/twin.md"),
    ],
)
def test_index_resolves_reference_in_both_directions(project, link, target):
    empty_files = [
        "plan.md",
        "d/plan.md",
        "d/twin.md",
        "x/twin.md",
        "x/note.memory.md",
        "x/pic.png",
        "x/index.md",
        "cafe\u0301.md",
    ]
    project.write(
        dict.fromkeys(empty_files, "")
        | {
            "mif.toml": '[links]\nbase = "/site/"',
            "x/plan.md": make_concept("aliases: [nick]", id_number=2),
            "d/a.md": link,
        }
    )
    index = Workspace(str(project.root)).open_bundle(str(project.root)).get_index()
    (reference,) = index.metadata["d/a.md"].references
    assert index.resolve_reference(reference, "d/a.md") == target
    assert index.find_incoming_references(target) == [("d/a.md", reference)]
