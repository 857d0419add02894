"""`mif calibrate`: the estimator, its backtest, and writing half-lives."""

import math
import random
import tomllib
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mif
from mif.freshness.backtest import compute_auc, run_backtest
from mif.freshness.estimation import SECONDS_PER_YEAR, Observation, estimate_half_lives
from mif.system.history.pages import PageEvent
from tests.repository import PAGE, commit_files, make_page
from tests.support import DECAY_YAML, NOW, make_concept, needs_git, run_git

END = 10 * SECONDS_PER_YEAR


def simulate_pages(rates_by_directory):
    """Return 40 observations for each directory, revised as a Poisson process with its rate per year."""
    generator = random.Random(1)
    observations = {}
    for directory, rate in rates_by_directory.items():
        for index in range(40):
            path = f"{directory}/{index}.md"
            times = [0.0]
            while times[-1] <= END:
                times.append(times[-1] + generator.expovariate(rate) * SECONDS_PER_YEAR)
            observations[path] = Observation(path, [PageEvent(time, "", 0, path) for time in times[:-1]])
    return observations


def commit_history(project):
    """Revise two pages in `fast/` every two months for two years, and never revise `slow/`."""
    commit_files(project, "2024-05-01", {"slow/a.md": PAGE, "slow/b.md": PAGE})
    for month in range(0, 24, 2):
        files = {f"fast/{name}.md": make_page(f"{name}{month}") for name in "ab"}
        commit_files(project, f"{2024 + (month + 5) // 12}-{(month + 5) % 12 + 1:02}-15", files)


@pytest.mark.parametrize("rate", [0.3, 1, 3])
def test_estimate_recovers_the_half_life_of_a_poisson_process(rate):
    half_lives = estimate_half_lives(simulate_pages({"a": rate}), END)
    assert median(half_lives.values()) / SECONDS_PER_YEAR == pytest.approx(math.log(2) / rate, rel=0.4)


def test_backtest_predictions_do_not_depend_on_later_revisions():
    observations = simulate_pages({"fast": 3, "slow": 0.2})
    backtest = run_backtest([(observations, observations)], END)
    assert backtest.auc > 0.8
    assert backtest.brier < backtest.default_brier
    for observation in observations.values():
        observation.events = [event for event in observation.events if event.time <= END - 3 * SECONDS_PER_YEAR]
    first_period = run_backtest([(observations, observations)], END).periods[0]
    assert (first_period.predicted_count, first_period.revised_count) == (backtest.periods[0].predicted_count, 0)


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans())))
def test_auc_is_the_fraction_of_correctly_ordered_pairs(predictions):
    positives, negatives = ([score for score, label in predictions if label == side] for side in (True, False))
    pairs = [(positive > negative) + (positive == negative) / 2 for positive in positives for negative in negatives]
    assert compute_auc(predictions) == (pytest.approx(sum(pairs) / len(pairs), abs=1e-3) if pairs else None)


@needs_git
def test_estimates_are_shared_with_stale_and_can_be_written(project):
    commit_history(project)
    report = mif.calibrate(now=NOW)
    directories = {directory.path: directory.half_life_days for directory in report.directories}
    assert directories["fast"] < 120 < 365 < directories["slow"]
    [page] = mif.stale("fast/a.md", all=True, now=NOW).pages
    assert (page.half_life_days, page.half_life_source) == (report.pages[0].half_life_days, "history")

    project.run("calibrate", "--write", "--dry-run", "--now", NOW)
    assert not (project.root / "mif.toml").exists()
    project.run("calibrate", "--write", "--now", NOW)
    [page] = mif.stale("fast/a.md", all=True, now=NOW).pages
    assert (page.half_life_days, page.half_life_source) == (round(directories["fast"]), "config")
    assert "unchanged mif.toml" in project.run("calibrate", "--write", "--now", NOW).out

    run_git("clone", "-q", "--depth=12", project.root.as_uri(), "clone")
    assert "shallow" in project.run("calibrate", "clone", "--write", "--now", NOW, exit_code=1).err
    assert not (project.root / "clone/mif.toml").exists()


@needs_git
def test_abandoned_repository_keeps_its_estimates(project):
    commit_history(project)
    assert mif.calibrate(now="2033-01-01").pages == mif.calibrate(now=NOW).pages


@needs_git
def test_short_history_gives_the_default_and_writes_nothing(project):
    commit_files(project, "2020-01-01", {"a.md": make_concept(DECAY_YAML)})
    report = project.run_json("calibrate", "--write")
    assert (report["pages"][0]["halfLifeDays"], report["backtest"], report["actions"]) == (365, {}, [])
    assert "an estimate needs 20" in report["notes"][0]


def test_write_keeps_comments_line_endings_and_overriding_patterns(project):
    config = '# Top\r\n[stale.paths]\r\n# Why\r\n"a/" = "P9D" # Old\r\n"b/" = "never"\r\n"*x.md" = "P1D"\r\n[gc]\r\n'
    project.write({"mif.toml": config, "a/1.md": PAGE, "a/x.md": PAGE, "b/c/1.md": PAGE, "d[1]/1.md": PAGE})
    output = project.run("calibrate", "a", "b", "d[1]", "--write", "--half-life", "6 months").out
    expected = config.replace("P9D", "P180D").replace("# Why", '"/d\\\\[1\\\\]/" = "P180D"\r\n# Why')
    assert project.read_text("mif.toml") == expected
    assert "still decide for 2 pages" in output
    assert mif.stale("d[1]", all=True).pages[0].half_life_days == 180


def test_write_sets_only_the_half_life_of_a_decaying_concept(project):
    concept = make_concept("modified: 2026-02-01T00:00:00Z\n" + DECAY_YAML)
    local = make_concept("namespace: _local/a", id_number=2)
    project.write({"mif.toml": "", "a.md": concept, "secret/b.md": local})
    mif.Workspace().calibrate(write=True, half_life="1 year")
    assert project.read_text("a.md") == concept.replace("P10D", "P365D")
    assert tomllib.loads(project.read_text("mif.toml")) == {}


def test_inline_table_is_skipped_unchanged(project):
    config = 'stale = { paths = { "b/" = "P9D" } }\n'
    project.write({"mif.toml": config, "a.md": PAGE})
    assert "cannot edit" in project.run("calibrate", "--write", "--half-life", "P1D", exit_code=1).out
    assert project.read_text("mif.toml") == config
