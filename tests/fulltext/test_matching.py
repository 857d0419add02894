"""Tests for query matching, ranking and snippets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mif
from mif.fulltext.analysis import analyze_text, find_word_matches
from tests.support import DECAY_YAML, NOW, make_concept, make_linked_concept


def write_concepts(project, *bodies):
    """Write one concept per body, named `0.md`, `1.md` and so on."""
    return project.write(
        {f"{number}.md": make_concept(body=body + "\n", id_number=number) for number, body in enumerate(bodies)}
    )


def search_paths(query, **options):
    return [hit.path for hit in mif.search(query, **{"now": NOW, **options}).results]


def get_highlighted_text(hit):
    return [hit.snippet[start:end] for start, end in hit.highlights]


@pytest.mark.parametrize(
    ("text", "query", "expected_highlights"),
    [
        ("We retried the payments.", "retry payment", ["retried", "payments"]),
        ("She bought a boat.", "buying", ["bought"]),
        ("They are making soup.", "made", ["making"]),
        ("Le CAFÉ ferme.", "cafe", ["CAFÉ"]),
        ("A cafe opened.", "Cafe\u0301", ["cafe"]),
        ("Cafe\u0301 noir", "café", ["Cafe\u0301"]),
        ("Die Straße ist gesperrt.", "STRASSE", ["Straße"]),
        ("Die Verträge sind mit der Post gekommen.", "Vertrag", ["Verträge"]),
        ("Herr Müller ist nicht im Haus.", "Mueller", ["Müller"]),
        ("Die Kün\u00addigung ist da.", "kündigung", ["Kün\u00addigung"]),
        ("Las informaciones de los clientes.", "información", ["informaciones"]),
        ("Les chevaux sont dans le pré.", "cheval", ["chevaux"]),
        ("Резервные копии хранятся год.", "копия", ["копии"]),
        ("Ο ΔΡΌΜΟΣ έκλεισε", "δρομος", ["ΔΡΌΜΟΣ"]),
        ("İstanbul ve Łódź", "istanbul lodz", ["İstanbul", "Łódź"]),
        ("हिन्दी भाषा", "हिन्दी", ["हिन्दी"]),
        ("数据库每天备份一次。", "备份", ["备份"]),
        ("我的猫很胖。", "猫", ["猫"]),
        ("我的猫很胖。", "猫叫啥", ["猫"]),
        ("毎晩データベースを保存する", "ﾃﾞｰﾀ", ["データ"]),
        ("使用PostgreSQL数据库", "postgresql", ["PostgreSQL"]),
        ("서울에서 만나요", "서울", ["서울"]),
        ("ฉันชอบภาษาไทย", "ภาษา", ["ภาษา"]),
        ("Set `accessCount` there.", "access count", ["accessCount"]),
        ("Set max_pool_size there.", "poolSize", ["pool", "size"]),
        ("Call parseHTTPResponse once.", "http", ["parseHTTPResponse"]),
        ("Call parseHTTPResponse once.", "parse", ["parseHTTPResponse"]),
        ("Call getUserID once.", "id", ["getUserID"]),
        ("Call base64Encode once.", "encode", ["base64Encode"]),
        ("Call uploadToS3 once.", "s3", ["uploadToS3"]),
        ("It speaks gRPC.", "rpc", ["gRPC"]),
        ("It speaks HTTP2.", "http", ["HTTP2"]),
        ("Use the v2 endpoint.", "2", ["v2"]),
        ("Upgraded to v3.12.4.", "3.12.4", ["v3.12.4"]),
        ("Upgraded to 3.12.4.", "v3.12.4", ["3.12.4"]),
        ("Written in C++, not C.", "c++", ["C++"]),
        ("It runs on PostgreSQL.", "postgres", ["PostgreSQL"]),
        ("To be or not to be.", "not to be", ["To", "be", "not", "to", "be"]),
        ("Ask IT about the laptop.", "the IT", ["IT"]),
        ("See [the **rota**](other.md).", "rota", ["rota"]),
    ],
)
def test_search_matches_word_variants(project, text, query, expected_highlights):
    write_concepts(project, text, "Unrelated filler.")
    (hit,) = mif.search(query).results
    assert hit.path == "0.md"
    assert get_highlighted_text(hit) == expected_highlights


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("A category.", "cat"),
        ("What is the matter?", "what is the time"),
        ("See [this](secret-plan.md).", "secret"),
        ('<img src="x.png" width="3">', "width"),
        ("备注很长。", "备份"),
        ("Text.", "semantic"),
    ],
)
def test_search_ignores_false_matches(project, text, query):
    write_concepts(project, text)
    assert search_paths(query) == []


@pytest.mark.parametrize("text", ["3.12.1", "v3.12.1", "V3.12.1", "python3.12.1", "app-3.12.1rc2", "(3.12.1.4)"])
@pytest.mark.parametrize("query", ["3.12.1", "v3.12.1", "3.12"])
def test_version_outranks_its_permutations(project, text, query):
    write_concepts(project, "It runs 3.1.12.", "It runs 12.1.3.", "It runs 1.3.12.", f"It runs {text}.")
    assert search_paths(query)[0] == "3.md"


@pytest.mark.parametrize("name", ["boiler-service.md", "d/BoilerService.md", "2026_boilers.memory.md"])
def test_search_matches_file_name_of_titled_concept(project, name):
    project.write({name: make_concept("title: Annual visit", "Book it.\n")})
    assert search_paths("boiler") == [name]
    assert search_paths("md memory") == []


def test_file_name_that_repeats_title_does_not_change_score(project):
    project.write(
        {"cafe-rota.md": make_concept("title: Café rota"), "b.md": make_concept("title: Café rota", id_number=2)}
    )
    first, second = mif.search("cafe rota").results
    assert first.score == second.score


def test_search_ignores_relationships_mirror(project):
    project.write({"a.md": make_linked_concept("uses", "/b.md"), "b.md": make_concept("title: Other", id_number=2)})
    assert search_paths("other relationships uses") == ["b.md"]


@pytest.mark.parametrize("frontmatter", ["title: Ledger", "aliases: [ledger]", "tags: [ledger]", "summary: The ledger"])
def test_title_and_summary_fields_outrank_body(project, frontmatter):
    write_concepts(project, *["The ledger is closed."] * 40).write(
        {"z.md": make_concept(frontmatter, "Some filler here.\n" * 300, id_number=99)}
    )
    assert search_paths("ledger")[0] == "z.md"


def test_extra_field_ranks_last_and_reports_line(project):
    write_concepts(project, "Ask Dana.").write(
        {"a.md": make_concept("title: Rota\nextensions:\n  owner: Dana", "Ask them.\n", id_number=9)}
    )
    assert [(hit.path, hit.line) for hit in mif.search("dana").results] == [("0.md", 7), ("a.md", 7)]


def test_score_ignores_word_order_and_distance(project):
    filler = " more words" * 30
    write_concepts(project, f"pool{filler} size", f"size pool{filler}", f"pool size{filler}")
    hits = mif.search("pool size").results
    assert [hit.path for hit in hits] == ["0.md", "1.md", "2.md"]
    assert len({hit.score for hit in hits}) == 1


@pytest.mark.parametrize("date", ["in March 2025", "on 2025-03-09", "on March 9th", "9 march, 2025"])
def test_query_date_boosts_matching_creation_date(project, date):
    write_concepts(project, "An outage.", "A picnic.").write(
        {"z.md": make_concept("", "An outage.", id_number=9, created="2025-03-09T10:00:00Z")}
    )
    assert search_paths(f"outage {date}") == ["z.md", "0.md"]


def test_decay_lowers_score_by_at_most_ten_percent(project):
    project.write(
        {"a.md": make_concept(DECAY_YAML, "Same words.\n"), "b.md": make_concept("", "Same words.\n", id_number=2)}
    )
    fresh, decayed = mif.search("words", now=NOW).results
    assert (fresh.path, fresh.strength) == ("b.md", 1)
    assert decayed.strength < 0.001
    assert decayed.score / fresh.score == pytest.approx(0.9, abs=0.001)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_hit_reports_best_line_and_snippet(project, newline):
    body = "# Title\n\nA queue.\n\n" + "Filler text. " * 40 + "The queue drains slowly. " + "Filler text. " * 40
    project.write({"a.md": "\ufeff" + make_concept(body=body).replace("\n", newline)})
    (hit,) = mif.search("queue drain").results
    assert (hit.line, get_highlighted_text(hit), hit.title) == (11, ["queue", "drains"], "Title")
    assert hit.snippet[0] == hit.snippet[-1] == "…"
    assert len(hit.snippet) <= 202


def test_title_match_uses_start_of_body_as_snippet(project):
    project.write({"a.md": make_concept("title: Tabs", "# Tabs\n\nThe user prefers them.\n")})
    (hit,) = mif.search("tabs").results
    assert (hit.line, hit.snippet) == (5, "The user prefers them.")


def test_cli_highlights_matches_and_escapes_control_characters(project, monkeypatch):
    project.write(
        {
            "a.md": make_concept('title: "Bell\\a"', "A \x1b[31m queue.\n"),
            "-b.md": make_concept(body="Queues and more.\n", id_number=2),
        }
    )
    expected = (
        "a.md:8  Bell\ufffd  (2026-01-01, strength 1.00)\n    A \ufffd[31m **queue**.\n\n"
        "1 result, and more beyond the limit\n"
    )
    assert project.run("search", "queue", "--limit", 1).out == expected
    assert project.run("search", "queue", "--format", "paths").out == "a.md\n./-b.md\n"
    assert project.run("search", "queue", "-0").out == "a.md\0./-b.md\0"
    project.run("search", "queue", "-0", "--format", "json", exit_code=2)
    assert "in quotes" in project.run("search", "slow", "queue", "drain", exit_code=2).err
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b[1;33mqueue\x1b[0m" in project.run("search", "queue").out


@pytest.mark.parametrize("query", ["", " ", "-*?", "\0", "\ud800"])
def test_empty_query_adds_note(project, query):
    write_concepts(project, "Text.")
    report = mif.search(query)
    assert report.results == []
    assert report.notes == ["the query has no words"]
    assert report.ok


def test_long_query_is_truncated_with_note(project):
    write_concepts(project, "w1", "w999")
    report = mif.search(" ".join(f"w{number}" for number in range(1000)))
    assert [hit.path for hit in report.results] == ["0.md"]
    assert "first 300 words" in report.notes[0]


@pytest.mark.parametrize("arguments", [{"query": None}, {"limit": -1}, {"limit": "3"}, {"tier": "x"}, {"now": "soon"}])
def test_search_rejects_invalid_arguments(project, arguments):
    write_concepts(project, "Text.")
    with pytest.raises(mif.UsageError):
        mif.search(**{"query": "text", **arguments})


TEXTS = st.text(st.sampled_from("aB1 \n\r\t-#*`[](é\u0301ßİ½ﷺ\u00ad猫库ｶﾞ゙ำก:<>\\!") | st.characters(codec="utf-8"))


@given(TEXTS)
def test_find_word_matches_locates_every_analyzed_word(text):
    words = set(analyze_text(text).split(" ")) - {"", "\n"}
    spans = list(find_word_matches(text, words))
    assert {word for _, _, word in spans} == words
    assert all(0 <= start < end <= len(text) for start, end, _ in spans)
    assert analyze_text(text).count("\n") == text.count("\n")


def test_arbitrary_text_produces_valid_hit(project):
    workspace = mif.Workspace(project.write({"mif.toml": ""}).root)

    @given(TEXTS, TEXTS)
    def check_hit(body, query):
        text = make_concept(body=f"{body}\n\nneedle")
        workspace.overlay("a.md", text)
        (hit,) = workspace.search(f"needle {query} {body}", cache=False).results
        offsets = [offset for span in hit.highlights for offset in span]
        assert offsets
        assert offsets == sorted(set(offsets))
        assert offsets[-1] <= len(hit.snippet)
        assert 1 <= hit.line <= text.count("\n") + 1

    check_hit()
