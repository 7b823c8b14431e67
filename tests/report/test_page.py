"""The page in a real browser."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from rlrun.api.reporting import report, write_html

QUIET = ("quic", "gpu", "background-networking", "component-update", "sync", "dev-shm-usage")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    names = ("chromium", "chromium-browser", "google-chrome")
    program, driver = next(filter(None, map(shutil.which, names)), None), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs Chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["--headless", "--no-first-run", f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    flags += [f"--disable-{name}" for name in QUIET] + ["--host-resolver-rules=MAP * ~NOTFOUND"]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        chrome.set_window_size(1200, 900)
        yield chrome


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of some runs. It must then fetch nothing, and log no error."""

    def opened(*runs):
        write_html(report(*runs), tmp_path / "page.html")
        browser.get((tmp_path / "page.html").as_uri())
        return browser

    yield opened
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def texts(page, selector):
    return [found.get_attribute("textContent") for found in page.find_elements(By.CSS_SELECTOR, selector)]


def test_curves_are_drawn_against_steps_and_time_and_a_group_can_be_hidden(show, sweep):
    page = show(sweep)
    assert texts(page, ".ranking .xtitle") == ["env steps", "seconds"]
    assert len(texts(page, ".ranking .js-fill")) == 4
    page.find_element(By.CSS_SELECTOR, ".ranking input").click()
    assert len(texts(page, ".ranking .js-fill")) == 2
    assert texts(page, "#differences td") == ["lr=0.01", "0.01", "lr=0.001", "0.001"]
    buttons = [
        button.get_attribute("data-title") for button in page.find_elements(By.CSS_SELECTOR, ".modebar-btn")
    ]
    assert "Zoom" in buttons and not any(
        word in title.lower() for title in buttons for word in ("share", "cloud")
    )


def test_a_population_has_its_family_tree_and_schedules(show, population):
    page = show(population)
    tree, schedule = page.find_elements(By.CSS_SELECTOR, ".population .plot")
    assert len(texts(tree, ".ytick")) == 3 and len(texts(tree, ".point")) == 1
    first = report(population).groups[0].trials[0].params["lr"]
    winner = page.execute_script("return arguments[0].data.at(-1)", schedule)
    assert winner["x"] == [0, 4000, 10_000] and winner["y"] == pytest.approx([first, 0.005, 0.005])


def test_names_stay_text_and_cases_come_worst_first(show, make_run):
    name = "</script><b id=mine>%{x} &amp; <a href='x'>a</a>"
    latest = [{"iteration": 2, "case": "easy", "return": 9.0}, {"iteration": 2, "case": name, "return": 1.0}]
    evaluations = [{"iteration": 1, "case": name, "return": 500.0}, *latest]
    config = {"env_config": {"map": {"grid_search": [name, "plain"]}}}
    page = show(make_run(final=lambda _: 5.0, config=config, each=lambda _: {"evaluations": evaluations}))
    assert texts(page, ".cases td") == [name, "1", "1", "easy", "9", "9"]
    page.execute_script(
        "Plotly.Fx.hover(document.querySelector('.plot'), [{curveNumber: 0, pointNumber: 3}])"
    )
    assert name in texts(page, ".hovertext")[0]
    assert not page.find_elements(By.CSS_SELECTOR, "#mine, .hovertext a")
