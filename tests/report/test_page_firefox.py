"""Tests of the HTML report's history and printing in Firefox. They need Firefox and `geckodriver` on the PATH."""

import base64
import shutil

import pytest
lazy from selenium import webdriver
lazy from selenium.webdriver.support.select import Select
lazy from selenium.webdriver.support.wait import WebDriverWait

from tests.report.test_page import MANY_CONCEPTS, TODAY

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
GECKODRIVER = shutil.which("geckodriver")
TIMEOUT_SECONDS = 20
VIEW_STATE_SCRIPT = """return {
    summary: document.querySelector('#findings-view .filter-summary').innerText,
    rowCount: document.querySelectorAll('#findings-view:not([hidden]) .finding').length,
    path: document.querySelector('[name=path]').value,
    severity: document.querySelector('[name=severity]').value,
    scrollTop: Math.round(scrollY),
}"""

pytestmark = [
    pytest.mark.browser,
    # Selenium does not close the error response to its shutdown request, which geckodriver does not support.
    pytest.mark.filterwarnings("ignore:Implicitly cleaning up <HTTPError:ResourceWarning"),
    pytest.mark.skipif(not (FIREFOX and GECKODRIVER), reason="Firefox or geckodriver is not on the PATH"),
]


@pytest.fixture(scope="module")
def driver():
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(GECKODRIVER)) as firefox:
        firefox.set_window_size(1280, 800)
        yield firefox


@pytest.fixture
def report_url(project):
    project.write(MANY_CONCEPTS).run("audit", "-o", "report.html", "--now", TODAY, exit_code=1)
    return (project.root / "report.html").as_uri()


def wait_for_script(driver, script, expected):
    WebDriverWait(driver, TIMEOUT_SECONDS).until(lambda _: driver.execute_script(script) == expected)


def test_back_and_reload_restore_filters_and_scroll_position(driver, report_url):
    driver.get(f"{report_url}#findings")
    Select(driver.find_element("name", "severity")).select_by_value("warning")
    driver.find_element("name", "path").send_keys("notes/")
    driver.find_element("css selector", "#findings-list button").click()
    link = driver.find_element("link text", "notes/100.md:6")
    driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", link)
    expected_state = driver.execute_script(VIEW_STATE_SCRIPT)
    assert (expected_state["rowCount"], expected_state["scrollTop"] > 800) == (120, True)
    link.click()
    assert driver.find_element("id", "file-view").is_displayed()
    driver.back()
    wait_for_script(driver, VIEW_STATE_SCRIPT, expected_state)
    driver.refresh()
    wait_for_script(driver, VIEW_STATE_SCRIPT, expected_state)
    driver.back()
    wait_for_script(driver, "return document.querySelector('[name=path]').value", "")
    assert driver.execute_script(VIEW_STATE_SCRIPT)["severity"] == "warning"


def test_print_includes_whole_report_and_restores_view(driver, report_url):
    driver.get(report_url)
    driver.execute_script(
        "addEventListener('beforeprint', () => { document.body.dataset.printed = document.body.innerText })"
    )
    assert base64.b64decode(driver.print_page()).startswith(b"%PDF")
    printed_text = driver.execute_script("return document.body.dataset.printed")
    for expected_text in ("1 MUST fails", "status: odd119", "Stale now", "Interpretation."):
        assert expected_text in printed_text
    wait_for_script(driver, "return document.querySelectorAll('.view:not([hidden])').length", 1)
