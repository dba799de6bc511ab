import io
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import osq
from osq import simulation
from osq.viewer.page import Page
from osq.viewer.pyramid import load

CHROMIUM_FLAGS = (
    "--headless=new --no-sandbox --window-size=800,560 --use-angle=swiftshader "
    "--enable-unsafe-swiftshader --disable-background-networking --disable-component-update"
)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("viewer") / "a.osq"
    path.write_bytes(osq.encode(simulation.survey(0, 20_000), model="fast"))
    return str(path)


@pytest.fixture
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("Chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    for flag in CHROMIUM_FLAGS.split():
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def wait_for(browser, condition):
    from selenium.webdriver.support.wait import WebDriverWait

    WebDriverWait(browser, 90, 0.2).until(lambda _: condition())


def text_of(browser):
    return browser.execute_script("return document.body.innerText")


def share_drawn(browser, is_wanted):
    """Of the lower half of the window, which holds nothing but the scene."""
    pixels = np.asarray(Image.open(io.BytesIO(browser.get_screenshot_as_png())).convert("RGB"))
    return is_wanted(pixels[len(pixels) * 2 // 3 :].astype(int)).mean()


def test_the_page_refines_and_obeys_its_controls(browser, file):
    first, *_, last = load(file, 10**6)
    with closing(Page("<i>a</i>.osq", first)) as page:
        browser.get(page.url)
        coarse = first.level(first.deepest).facts().values()
        wait_for(browser, lambda: all(fact in text_of(browser) for fact in coarse))
        assert "<i>a</i>.osq" in text_of(browser)
        wait_for(browser, lambda: share_drawn(browser, lambda p: np.ptp(p, axis=2) > 60) > 0.05)

        page.refine(last)
        wait_for(browser, lambda: "20,000 points" in text_of(browser))
        browser.find_element("css selector", "[role=slider]").send_keys("\ue011")  # Home
        wait_for(browser, lambda: last.level(1).facts()["bytes"] in text_of(browser))
        browser.find_element("css selector", "[role=slider]").send_keys("\ue010")  # End

        browser.find_element("css selector", "input[value=height]").click()
        browser.find_element("css selector", "[role=option][value=intensity]").click()

        def is_grey(pixels):
            return (np.ptp(pixels, axis=2) < 4) & (pixels[..., 0] > 70)

        wait_for(browser, lambda: share_drawn(browser, is_grey) > 0.02)
        fetched = browser.execute_script("return performance.getEntriesByType('resource')")
        assert not [entry for entry in fetched if entry["name"].startswith("http")]


def test_only_its_own_page_may_connect(file):
    with closing(Page("a.osq", next(load(file, 1000)))) as page:
        address = page.url.replace("http", "ws")
        with connect(address, origin=page.url, proxy=None) as socket:
            assert socket.response.status_code == 101
        for origin in ("http://example.com", "http://localhost.example.com", "null"):
            with pytest.raises(InvalidStatus, match="403"):
                connect(address, origin=origin, proxy=None)


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_the_command_listens_on_loopback_until_it_is_interrupted(file):
    command = [sys.executable, "-m", "osq_cli.main", "view", file, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            url = viewer.stdout.readline().strip()
            sockets = psutil.Process(viewer.pid).net_connections()
            assert [f"http://{s.laddr.ip}:{s.laddr.port}" for s in sockets] == [url]
            assert url.startswith("http://127.0.0.1:")
            viewer.send_signal(signal.SIGINT)
            assert viewer.wait(60) == 0
        finally:
            viewer.kill()
