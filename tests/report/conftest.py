import json
import re

import pytest

from probesweep import ProbesweepError
from support.browser import offline_browser, programs, resize


@pytest.fixture(scope="session")
def chromium():
    try:
        programs()
    except ProbesweepError as error:
        pytest.skip(str(error))
    with offline_browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """The test fails if a page logs an error, or loads anything but itself."""
    resize(chromium, 1280)
    yield chromium
    errors = chromium.get_log("browser")
    events = [json.loads(entry["message"])["message"] for entry in chromium.get_log("performance")]
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert errors == []
    assert [url for url in asked if not re.fullmatch(r"(data:|blob:|chrome).*|file:.*/report\.html", url)] == []
