"""MLflow's UI in Chromium."""

import os
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking"
FLAGS += " disable-component-update disable-sync window-size=1920,1200"
LEGEND = """
return [...document.querySelectorAll("svg + span")]
  .map((text) => [text.textContent, text.previousSibling.firstChild?.style.stroke])
  .filter(([, colour]) => colour);
"""
COLUMNS = {f"metrics.`{name}`" for name in ("val_accuracy", "sparsity", "lam")}


class Page:
    """What a user sees of the table of runs and of the charts."""

    def __init__(self, browser, pictures):
        self.browser, self._pictures = browser, pictures

    def all(self, selector, part="innerText"):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".map(e => e.getAttribute(arguments[1]) ?? e[arguments[1]] ?? e.textContent)",
            selector,
            part,
        )

    def names(self):
        return self.all('.ag-cell[col-id="attributes.`Run Name`"] a')

    def column(self, name):
        return self.all(f'.ag-cell[col-id="{name}"]')

    def legend(self):
        """The colour of each entry in the charts' legends, by its text."""
        return dict(self.browser.execute_script(LEGEND))

    def shows(self, condition, picture="last"):
        try:
            WebDriverWait(self.browser, 90, 0.3).until(lambda _: condition())
        finally:
            self.browser.save_screenshot(self._pictures / f"{picture}.png")

    def has_columns(self):
        return set(self.all(".ag-header-cell", "col-id")) >= COLUMNS

    def has_lambda_charts(self, points):
        titles = self.all(".js-plotly-plot .xtitle", "textContent")
        drawn = len(self.all(".js-plotly-plot .scatterlayer .point", "id"))
        return titles.count("log10_lam") == 2 and drawn >= 2 * points

    def click(self, selector):
        self.shows(lambda: self.all(selector))
        self.browser.execute_script("document.querySelector(arguments[0]).click()", selector)


@contextmanager
def chromium():
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    driver = shutil.which("chromedriver")
    assert browser and driver, "Install Chromium and its driver: chromium, chromium-driver."
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened
