"""Browser tests for the HTML report. Run `pytest -m browser` with `chromium` on the PATH or its path in $CHROMIUM."""

import os
import shutil

import pytest
lazy from playwright.sync_api import sync_playwright

import mif
from benchmarks.generate import generate
from tests.support import DECAY_YAML, DEMO_BUNDLE, REPOSITORY_ROOT, make_concept, make_linked_concept

pytestmark = pytest.mark.browser

HTML_INJECTION = "</script><img src=x onerror=alert(1)><!--"
MISTAKES_BUNDLE = REPOSITORY_ROOT / "bundles" / "mistakes"
TODAY = "2026-09-01"
DESKTOP_VIEWPORT = {"width": 1280, "height": 800}
PHONE_VIEWPORT = {"width": 375, "height": 800}
TIMEOUT_MS = 10_000
MAX_TAB_PRESSES = 60
# Each concept has a warning and an OKF-only finding. Every tenth also has an error: a date without a time.
MANY_CONCEPTS = {
    f"notes/{number:03}.md": make_concept(
        f"title: Note {number}\nstatus: odd{number}",
        id_number=number,
        created="2026-01-01T00:00:00Z" if number % 10 else "2026-01-01",
    )
    for number in range(120)
}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        executable = os.environ.get("CHROMIUM") or shutil.which("chromium")
        yield playwright.chromium.launch(
            executable_path=executable, args=["--disable-background-networking", "--disable-component-update"]
        )


@pytest.fixture
def open_report(project, browser):
    """Yield a function that runs `mif audit` with `arguments` and opens the report at the URL `fragment`.

    The test fails if a page logs a message, throws an error, opens a dialog or makes a network request.
    """
    unexpected_events = []
    pages = []

    def record_event(event):
        unexpected_events.append(event)

    def record_network_request(request):
        if not request.url.startswith(("file:", "data:")):
            unexpected_events.append(request)

    def open_page(fragment="", *arguments, exit_code=0, viewport=DESKTOP_VIEWPORT, **page_options):
        project.run("audit", *arguments, "-o", "report.html", "--now", TODAY, exit_code=exit_code)
        page = browser.new_page(viewport=viewport, **page_options)
        pages.append(page)
        page.set_default_timeout(TIMEOUT_MS)
        for event_name in ("console", "pageerror", "dialog"):
            page.on(event_name, record_event)
        page.on("request", record_network_request)
        page.goto((project.root / "report.html").as_uri() + fragment)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert unexpected_events == []


def get_texts(page, selector):
    """Return the text of each visible element that matches `selector`, with its whitespace collapsed."""
    return [" ".join(text.split()) for text in page.locator(f"{selector}:visible").all_inner_texts()]


def get_filter_summary(page):
    return get_texts(page, ".filter-summary")[0]


def navigate_to(page, fragment):
    """Change the URL fragment, and wait until its view is visible."""
    page.goto(page.url.partition("#")[0] + fragment)
    view = fragment.removeprefix("#").partition("?")[0]
    page.wait_for_function("id => !document.getElementById(id).hidden", arg=f"{view}-view")


def navigate_back(page, expected_selector):
    page.go_back()
    page.wait_for_selector(expected_selector)


def press_tab_until(page, selector):
    """Press Tab until the focused element matches `selector`."""
    for _ in range(MAX_TAB_PRESSES):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    pytest.fail(f"{selector} is not focused after {MAX_TAB_PRESSES} Tab presses")


def get_printed_text(page):
    """Print `page`, and return its text at the time of the print layout."""
    page.evaluate(
        "addEventListener('beforeprint', () => { window.printedText = document.querySelector('main').innerText })"
    )
    page.pdf()
    return page.evaluate("printedText")


def test_html_in_bundle_is_rendered_as_text(project, open_report):
    frontmatter = f"title: '{HTML_INJECTION}'\n'{HTML_INJECTION}': 1"
    project.write({"<b>.md": make_linked_concept("uses", f"'https://x/{HTML_INJECTION}'", frontmatter)})
    page = open_report(exit_code=1)
    for fragment in ("#conformance", "#findings", "#concepts", "#file?path=<b>.md", f"#findings?rule={HTML_INJECTION}"):
        navigate_to(page, fragment)
        assert HTML_INJECTION in page.inner_text("main")
        assert page.locator("img, b").count() == 0


@pytest.mark.parametrize(
    "fragment",
    [
        "#constructor",
        "#findings?rule=constructor&requirement=__proto__&show=-1&severity=%",
        "#concepts?sort=toString&strength=x&requirement=x&level=x",
        "#freshness?month=x&within=x&kind=valueOf",
        "#file?path=missing.md",
        "#file",
    ],
)
def test_invalid_url_fragment_shows_one_view(project, open_report, fragment):
    project.write({"a.md": make_concept(DECAY_YAML)})
    assert open_report(fragment).locator(".view:visible").count() == 1


@pytest.mark.parametrize("javascript_enabled", [True, False])
def test_first_screen_shows_failure_location_and_fix(project, open_report, javascript_enabled):
    project.copy(MISTAKES_BUNDLE)
    page = open_report(exit_code=1, java_script_enabled=javascript_enabled)
    for expected_text in ("Each concept has a UUID", "purge-cache.md:2", "id: purge-cache", "mif check . --fix"):
        box = page.get_by_text(expected_text).first.bounding_box()
        assert box["y"] + box["height"] < DESKTOP_VIEWPORT["height"]


def test_first_screen_shows_location_of_every_failing_must(project, open_report):
    page = open_report("", project.copy(MISTAKES_BUNDLE, "bundles/mistakes").root / "bundles/mistakes", exit_code=1)
    boxes = [link.bounding_box() for link in page.locator(".blocking .location").all()]
    assert get_texts(page, ".blocking h2") == [f"{len(boxes)} MUSTs fail"]
    assert max(box["y"] + box["height"] for box in boxes) < DESKTOP_VIEWPORT["height"]


def test_requirements_filter_counts_same_failures_as_tab(project, open_report):
    project.copy(MISTAKES_BUNDLE)
    page = open_report("#requirements?status=fail", exit_code=1)
    failure_count = len(get_texts(page, ".requirement"))
    assert get_texts(page, "nav span")[0] == f"{failure_count} MUSTs fail"
    page.select_option("[name=status]", "unmet")
    assert f"Failing MUSTs: {failure_count} · Repeating their findings:" in get_filter_summary(page)


def test_unreadable_concept_shows_error_and_unknown_values(project, open_report):
    project.write({"a.md": make_concept("title: Jobs: a table"), "b.md": make_concept("title: B", id_number=2)})
    text = open_report("#file?path=a.md", exit_code=1).inner_text("#file-view")
    for expected_text in ("invalid YAML", "its keys are unknown", "Outgoing relationships\n\nUnknown."):
        assert expected_text in text
    assert "lacks" not in text
    assert "requires" not in text


def test_missing_key_link_shows_missing_key(project, open_report):
    project.write({"a.md": make_concept(), "b.md": make_concept("title: B", id_number=2)})
    page = open_report()
    item = page.locator(".advisory .evidence li", has_text="it lacks").first
    missing_keys = item.locator("code").all_inner_texts()
    item.locator("a").click()
    assert get_texts(page, ".targeted .message code") == missing_keys == ["modified", "namespace", "title"]
    assert "Links in the body are not listed" in page.inner_text("#file-view")


def test_file_view_distinguishes_creation_from_last_use(project, open_report):
    project.write({"a.md": make_concept(f"{DECAY_YAML}\n  lastAccessed: 2026-08-30T00:00:00Z")})
    details = get_texts(open_report("#file?path=a.md"), "#file-view > .details")[0]
    assert "created 2026-01-01" in details
    assert "unused for 2 days" in details


def test_freshness_view_lists_pages_of_stale_command(project, open_report):
    project.copy(DEMO_BUNDLE).write({"guide.mdx": "---\ntitle: Guide\ndate: 2020-01-01\nowner: <b>\n---\nText.\n"})
    page = open_report("#freshness")
    expected_pages = mif.stale(now=TODAY).pages
    expired_count = sum("expired" in item.reasons for item in expected_pages)
    assert get_texts(page, "[data-list=showStale] .path") == [item.path for item in expected_pages]
    assert get_texts(page, "nav span")[2].startswith(f"{len(expected_pages)} stale")
    assert f"({expired_count} expired)" in page.inner_text("#stale-summary")
    assert get_texts(page, "[data-list=showStale] .tag").count("expired") == expired_count
    assert "<b>" in page.inner_text("[data-list=showStale]")
    page.click("#due-lists >> text=Guide")
    assert "the default review interval" in page.inner_text("#file-view")
    navigate_to(page, "#concepts")
    assert get_texts(page, ".tag").count("expired") == expired_count


def test_forecast_period_replaces_selected_month(open_report):
    page = open_report("#freshness?month=2026-10", DEMO_BUNDLE)
    assert page.locator("[name=within] option:checked").inner_text() == "Oct 2026"
    page.select_option("[name=within]", "")
    assert get_texts(page, "#due-lists h2")[1].startswith("Due within 90 days")


def test_month_chart_labels_fit_phone_viewport(project, open_report):
    created_dates = ["2025-10-15T00:00:00Z"] * 1200 + ["2025-11-15T00:00:00Z"] * 1100
    project.write({f"{n}.md": make_concept(id_number=n, created=date) for n, date in enumerate(created_dates)})
    page = open_report("#freshness", viewport=PHONE_VIEWPORT)
    assert get_texts(page, ".bar-count") == ["1.2K", "1.1K"]
    first, second = (label.bounding_box() for label in page.locator(".bar-count").all())
    assert first["y"] + first["height"] <= second["y"]
    assert first["x"] + first["width"] <= PHONE_VIEWPORT["width"]
    assert page.locator(".bar-segment").first.bounding_box()["width"] > 100


def test_location_link_highlights_source_line(project, open_report):
    project.copy(MISTAKES_BUNDLE)
    page = open_report("#findings", exit_code=1)
    page.click("#findings-list >> text=discount.md:11")
    assert get_texts(page, ".targeted .source") == ["halfLife: Pbanana"]
    assert get_texts(page, ".targeted mark") == ["Pbanana"]


def test_finding_count_matches_check(project, open_report):
    project.write(MANY_CONCEPTS)
    page = open_report("#findings", exit_code=1)
    assert get_filter_summary(page).startswith(
        f"{len(project.get_findings())} findings in 120 files. 120 more concern only OKF"
    )
    page.click("text=Include them")
    page.fill("[name=path]", "001.md")
    assert ["OKF only" in row for row in get_texts(page, ".finding")] == [False, True]
    assert get_filter_summary(open_report("#findings", "--profile", "okf")).startswith("120 findings")


def test_findings_view_filters_by_path_text_and_severity(project, open_report):
    project.write(MANY_CONCEPTS)
    page = open_report("#findings", exit_code=1)
    for field, query, expected_count in [
        ("path", "status", 0),
        ("path", "notes/010.md", 2),
        ("path", "010.md:4", 1),
        ("text", "odd7", 11),
    ]:
        page.fill(f"[name={field}]", query)
        assert len(get_texts(page, ".finding")) == expected_count
        page.click("text=Clear the filters")
    row = get_texts(page, ".finding")[3]
    page.fill("[name=text]", row)
    assert get_texts(page, ".finding") == [row]
    page.fill("[name=text]", "")
    page.select_option("[name=severity]", "error")
    assert get_texts(page, "#rules a") == ["timestamp-invalid 12"]


def test_more_links_list_remaining_violations(project, open_report):
    project.write(MANY_CONCEPTS)
    page = open_report(exit_code=1)
    page.click(".blocking >> text=and 9 more")
    assert len(get_texts(page, ".finding")) == 12
    navigate_back(page, ".advisory")
    page.locator(".advisory article", has_text="Concepts have modified").get_by_text("and 119 more").click()
    page.click("text=Show 70 more")
    assert len(get_texts(page, "tbody tr")) == 120


@pytest.mark.parametrize("value", ["a`b", "`a`", "a``b`c"])
def test_code_span_preserves_backticks_in_value(project, open_report, value):
    project.write({"a.md": make_concept(type=f"'{value}'")})
    page = open_report(exit_code=1)
    assert get_texts(page, ".blocking .message code")[-1] == value
    navigate_to(page, "#findings")
    assert get_texts(page, ".finding .message code")[-1] == value


@pytest.mark.parametrize("name", ["שלום/עולם.md", "a\u202eb.md"])
def test_right_to_left_path_keeps_display_order(project, open_report, name):
    project.write({name: make_concept("\n" * 7 + "tags: x")})
    page = open_report(exit_code=1)
    # Returns the x coordinate of each character of the `:12` after the path.
    get_suffix_offsets = """link => [0, 1, 2].map(index => {
        const range = new Range();
        range.setStart(link.lastChild, index);
        range.setEnd(link.lastChild, index + 1);
        return range.getBoundingClientRect().left;
    })"""
    for fragment in ("#conformance", "#findings"):
        navigate_to(page, fragment)
        link = page.locator("a.location:visible").first
        offsets = [segment.bounding_box()["x"] for segment in link.locator("bdi").all()]
        offsets += link.evaluate(get_suffix_offsets)
        assert offsets == sorted(offsets)
        assert "\u202e" not in link.inner_text()
    link.click()
    assert get_texts(page, ".targeted .source") == ["tags: x"]


def test_freshness_view_lists_due_dates_and_citing_concepts(open_report):
    page = open_report("#freshness?kind=gc", DEMO_BUNDLE)
    gc_report = mif.candidates(DEMO_BUNDLE, now=TODAY, within="P90D")
    rows = get_texts(page, "[data-list=showComing] tbody tr")
    assert len(rows) == len(gc_report.upcoming) == 6
    for row, candidate in zip(rows, gc_report.upcoming, strict=True):
        assert row.startswith(str(candidate.time.date()))
        assert candidate.path in row
    assert "held cited by Release to production" in get_texts(page, ".holds")


def test_concepts_sort_by_strength_and_heatmap_excludes_tombstones(project, open_report):
    project.write({"mif.toml": "", "old.md": make_concept(DECAY_YAML)}).run("gc", "--apply", "--now", TODAY)
    project.write(
        {f"{days}.md": make_concept(DECAY_YAML.replace("10", str(days)), id_number=days) for days in (900, 300, 600)}
    )
    page = open_report("#concepts")
    assert get_texts(page, "td.name a") == ["300", "600", "900", "old"]
    assert get_texts(page, "td.name .tag") == ["archived"]
    navigate_to(page, "#freshness")
    assert sum(map(int, get_texts(page, ".heatmap a"))) == 3


def test_keyboard_reaches_charts_and_back_restores_focus(project, open_report):
    project.copy(DEMO_BUNDLE)
    page = open_report()
    for selector in ("nav [href='#freshness']", ".month-chart a"):
        press_tab_until(page, selector)
        page.keyboard.press("Enter")
    assert get_texts(page, "#due-lists h2") == ["Due in Sep 2026 2 pages"]
    press_tab_until(page, ".heatmap a")
    cell_count = int(page.inner_text(":focus"))
    page.keyboard.press("Enter")
    assert len(get_texts(page, "td.name")) == cell_count
    press_tab_until(page, "td.name a")
    title = page.inner_text(":focus")
    page.keyboard.press("Enter")
    assert page.inner_text(":focus").startswith(title)
    navigate_back(page, "#concepts-view")
    assert page.inner_text(":focus") == title


def test_back_and_reload_restore_filters_and_scroll_position(project, open_report):
    project.write(MANY_CONCEPTS)
    page = open_report("#findings", exit_code=1)
    page.select_option("[name=severity]", "warning")
    page.type("[name=path]", "notes/")
    page.click("text=Show 70 more")
    page.locator("text=notes/100.md:6").scroll_into_view_if_needed()

    def get_view_state():
        return {
            "summary": get_filter_summary(page),
            "row_count": len(get_texts(page, ".finding")),
            "path_filter": page.input_value("[name=path]"),
            "scroll_top": page.evaluate("scrollY"),
        }

    expected_state = get_view_state()
    page.click("text=notes/100.md:6")
    navigate_back(page, "#findings-view")
    assert get_view_state() == expected_state
    assert expected_state["scroll_top"] > 800
    page.reload()
    assert get_view_state() == expected_state
    navigate_back(page, ".filter-summary:not(:has-text('path'))")
    assert page.input_value("[name=path]") == ""
    assert page.input_value("[name=severity]") == "warning"


def test_file_view_lists_outgoing_and_incoming_relationships(project, open_report):
    targets = ("urn:mif:slug", "https://example.org/x", "/missing.md")
    frontmatter = "relationships:\n" + "\n".join(f"  - {{type: uses, target: '{target}'}}" for target in targets)
    project.write({"a.md": make_concept(frontmatter), "b.md": "---\nid: slug\ntitle: Bee\n---\nText.\n"})
    page = open_report("#file?path=a.md", exit_code=1)
    assert get_texts(page, ".edges li") == [
        "uses Bee b.md",
        "uses /missing.md not in this audit",
        "uses https://example.org/x not in this audit",
    ]
    page.click(".edges >> text=Bee")
    assert get_texts(page, "[data-list=showIncoming] li") == ["uses a a.md"]
    navigate_back(page, "#file-view h2 bdi:text-is('a')")


def test_concept_search_ranks_exact_title_first_and_counts_matches(project, open_report):
    project.write({**MANY_CONCEPTS, "z.md": make_concept("title: Nöte", id_number=500)})
    page = open_report("#concepts", exit_code=1)
    page.fill("[name=find]", "note")
    assert get_texts(page, "td.name a")[0] == "Nöte"
    assert get_texts(page, ".pagination")[0].startswith("The first 50 of 121.")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_views_fit_phone_viewport(project, open_report, scheme):
    project.copy(DEMO_BUNDLE).copy(MISTAKES_BUNDLE, "directory-with-a-long-name/" * 3)
    page = open_report(exit_code=1, color_scheme=scheme, viewport=PHONE_VIEWPORT)
    assert "MUST" in get_texts(page, ".strength")
    for view, full_width_selector in [
        ("conformance", ".evidence li"),
        ("findings", ".finding .message"),
        ("freshness", "td.name"),
        ("concepts", "td.name"),
        ("file?path=semantic/decisions/queue-rabbitmq.md", ".edges li"),
        ("requirements", ".requirement > div"),
    ]:
        navigate_to(page, f"#{view}")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
        assert page.locator(f"{full_width_selector}:visible").first.bounding_box()["width"] > 300
        assert all(select.bounding_box()["width"] > 120 for select in page.locator("select:visible").all())
    assert set(get_texts(page, ".strength")) == {"MUST", "SHOULD", "MAY"}


def test_print_includes_all_evidence_and_findings(project, open_report):
    project.write(MANY_CONCEPTS)
    page = open_report(exit_code=1)
    printed_text = get_printed_text(page)
    for expected_text in (
        "1 MUST fails",
        "created: 2026-01-01",
        "status: odd119",
        "OKF only",
        "Stale now",
        "Interpretation.",
    ):
        assert expected_text in printed_text
    assert page.locator(".view:visible").count() == 1


def test_print_shows_active_filters(project, open_report):
    project.write(MANY_CONCEPTS)
    page = open_report("#findings?severity=warning", exit_code=1)
    page.emulate_media(media="print")
    page.locator(".finding").nth(119).wait_for()
    assert get_filter_summary(page).startswith("120 of 132 findings in 120 files, filtered by severity “warning”.")
    assert get_texts(page, "h1") == ["Does not conform to MIF 1.9.0"]
    assert get_texts(page, "nav") == []
    assert get_texts(page, "form") == []


def test_large_bundle_limits_dom_size_and_printed_rows(project, open_report):
    generate(project.root / "kb", 3000, "faulty")
    page = open_report("", "kb", exit_code=1)
    for view in ("concepts", "freshness", "findings"):
        navigate_to(page, f"#{view}")
    assert page.locator("*").count() < 8000
    page.emulate_media(media="print")
    page.wait_for_selector("text=The first 2,000 of")
