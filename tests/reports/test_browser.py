"""The page as Chromium shows it."""

import os
import shutil

import pytest
from selenium import webdriver

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


@pytest.fixture(scope="module")
def browser(eventful):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), "disable-sync", "disable-dev-shm-usage", *["no-sandbox"] * is_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.get(eventful[1].as_uri())
        yield browser


def each(browser, selector, expression):
    return browser.execute_script(
        f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector
    )


def test_every_plot_is_drawn_and_nothing_is_fetched(browser):
    widths = each(browser, "img", "e.naturalWidth")
    assert len(widths) >= 12
    assert min(widths) > 0
    assert all(source.startswith("data:") for source in each(browser, "[src]", "e.getAttribute('src')"))
    assert browser.get_log("browser") == []  # The page's policy blocks any request, and that would be logged.


def test_markup_in_users_text_is_shown_and_not_obeyed(browser, eventful):
    assert browser.title == "</title><h2>Trial: study report"
    assert each(browser, "script, b, img[onerror]", "e.tagName") == []
    (shown,) = each(browser, "body", "e.innerText")
    assert all(text in shown for text in (*eventful[0].design.arms, "<img src=x onerror=alert(2)>", "<b>site"))


def test_each_link_leads_to_its_section_and_the_log_is_whole(browser, eventful):
    assert each(browser, "nav a", "e.hash") == each(browser, "section", "'#' + e.id")
    assert each(browser, "#log tbody tr", "+e.cells[0].innerText") == list(range(1, eventful[0].entries + 1))


@pytest.mark.parametrize(("width", "side_by_side"), [(1280, True), (360, False)])
def test_the_page_fits_the_window(browser, width, side_by_side):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    assert each(browser, "html, .card", "e.scrollWidth <= e.clientWidth") == [True] * 3
    model, randomised = each(browser, ".card", "e.offsetTop")
    assert (model == randomised) == side_by_side
    assert min(each(browser, "img", "e.width")) >= 300
