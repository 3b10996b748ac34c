"""A real browser with no network."""

import os
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from probesweep import ProbesweepError

FLAGS = [
    "--headless",
    "--window-size=1500,1000",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
    *(f"--disable-{part}" for part in ("gpu", "quic", "sync", "background-networking", "component-update")),
]


def programs():
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not (browser and (driver := shutil.which("chromedriver"))):
        raise ProbesweepError("This needs chromium and chromedriver on PATH (Debian: chromium, chromium-driver).")
    return browser, driver


@contextmanager
def offline_browser():
    options = webdriver.ChromeOptions()
    options.binary_location, driver = programs()
    # Chromium does not start its sandbox as root.
    for flag in [*FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.set_network_conditions(offline=True, latency=0, throughput=0)
        yield browser


def wait_for(browser, expression):
    """The value of a JavaScript expression, once it is true."""
    return WebDriverWait(browser, 60, 0.05).until(lambda _: browser.execute_script(f"return {expression}"))


def resize(browser, width, height=800):
    """Set the size of the page itself. A window cannot be as narrow as a phone."""
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def open_report(browser, path, fragment=""):
    """Return the seconds from the start of loading until the explorer is drawn and takes clicks."""
    browser.get("about:blank")  # or a change of the fragment alone would not load the page again
    browser.get(path.as_uri() + fragment)
    return wait_for(browser, "performance.getEntriesByName('explorer-ready')[0]?.startTime") / 1000
