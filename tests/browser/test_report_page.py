"""Opens report pages in Chromium. Set QUANTIZE_SCREENSHOTS to a folder to keep a picture of each."""

import json
import os
import pathlib

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

pytestmark = pytest.mark.slow

ROOT = pathlib.Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "golden_graphs/example"
CALIBRATED = ["--in", EXAMPLE / "graph.pbtxt", "--calibration", EXAMPLE / "samples.npy"]
WIDTH = 16


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, path, width=1280):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.driver.get(path.as_uri())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def evaluate(self, expression):
        return self.driver.execute_script("return " + expression)

    def view(self):
        return self.evaluate("(({a, e, f}) => [a, e, f])(document.getElementById('scene').getCTM())")


@pytest.fixture(scope="session")
def chromium():
    options = webdriver.ChromeOptions()
    # Containers run as root, where the sandbox cannot start.
    for argument in ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking"]:
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as driver:
        yield driver


@pytest.fixture
def page(chromium, request):
    """Whatever the test did, the page must end up sound."""
    page = Page(chromium)
    yield page
    folder = os.environ.get("QUANTIZE_SCREENSHOTS")
    if folder:
        size = page.evaluate("({width: innerWidth, height: document.documentElement.scrollHeight})")
        chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", dict(size, deviceScaleFactor=1, mobile=False))
        chromium.save_screenshot(f"{folder}/{request.node.name}.png")
    assert chromium.get_log("browser") == []
    assert page.evaluate("performance.getEntriesByType('resource')") == []
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    text = page.evaluate("document.querySelector('main').innerHTML")
    assert [word for word in ["undefined", "NaN", "null", "[object"] if word in text] == []


def write_residual_network(folder, names):
    """Writes a dense layer for each name, with a skip around every second, and returns the flags to convert it."""
    random = np.random.default_rng(1)
    nodes = []

    def add(name, op, *inputs, attrs='attr { key: "T" value { type: DT_FLOAT } }'):
        def quoted(text):
            return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'

        edges = " ".join(f"input: {quoted(each)}" for each in inputs)
        nodes.append(f'node {{ name: {quoted(name)} op: "{op}" {edges} {attrs} }}')
        return name

    dtype = 'attr { key: "dtype" value { type: DT_FLOAT } }'
    shape = f"{{ dim {{ size: %d }} dim {{ size: {WIDTH} }} }}"
    x = skip = add("x", "Placeholder", attrs=f'{dtype} attr {{ key: "shape" value {{ shape {shape % -1} }} }}')
    for i, name in enumerate(names):
        values = random.normal(0, 0.02 if i % 2 else 0.3, WIDTH * WIDTH).round(4).tolist()
        tensor = f"tensor {{ dtype: DT_FLOAT tensor_shape {shape % WIDTH} float_val: {values} }}"
        x = add(name, "MatMul", x, add(f"w{i}", "Const", attrs=f'{dtype} attr {{ key: "value" value {{ {tensor} }} }}'))
        if i % 2:
            x = skip = add(f"add{i}", "Add", x, skip)
        else:
            x = add(f"relu{i}", "Relu", x)
    (folder / "model.pbtxt").write_text("\n".join(nodes))
    np.save(folder / "samples.npy", random.normal(size=(64, WIDTH)).astype(np.float32))
    return ["--in", folder / "model.pbtxt", "--calibration", folder / "samples.npy", "--effort", "fast"]


@pytest.fixture
def convert(quantize, tmp_path):
    def run(*flags, report="report.html", status=0):
        quantize(*flags, "--out", tmp_path / "out.pb", "--report", tmp_path / report, status=status)
        return tmp_path / report

    return run


@pytest.mark.parametrize("width", [1280, 360])
def test_shows_the_figures_of_the_json(page, convert, width):
    report = json.loads(convert(*CALIBRATED, report="report.json").read_text())
    page.open(convert(*CALIBRATED), width)
    assert page.find("#verdict").text.startswith("Passed")
    assert f"{report['verdict']['worst_sqnr_db']:.1f} dB" in page.find("#figures").text
    assert len(page.all("#graph .box")) == len(report["steps"])
    assert len(page.all("#steps .histogram")) == sum(step["histogram"] is not None for step in report["steps"])
    assert "Softmax" in page.find("#floats").get_attribute("textContent")
    index, step = next((i, step) for i, step in enumerate(report["steps"]) if step["layer"])
    page.all("#graph .box")[index].click()
    assert page.find("#detail h3").text == step["name"]
    assert f"{step['own_sqnr_db']:.1f} dB" in page.find("#detail").text
    assert page.all("#detail .band")


def test_zooms_moves_and_recolours(page, convert):
    page.open(convert(*CALIBRATED))
    graph = page.find("#graph")
    page.evaluate("document.getElementById('graph').scrollIntoView({block: 'center'})")
    fitted = page.view()
    ActionChains(page.driver).drag_and_drop_by_offset(graph, 40, 30).perform()
    assert page.view() == pytest.approx([fitted[0], fitted[1] + 40, fitted[2] + 30])
    ActionChains(page.driver).scroll_from_origin(ScrollOrigin.from_element(graph), 0, -120).perform()
    assert page.view()[0] > fitted[0]
    page.find("#zoom-fit").click()
    assert page.view() == pytest.approx(fitted)

    page.all("#graph .box")[0].click()
    graph.send_keys(Keys.ARROW_RIGHT)
    assert page.find("#detail h3").text == page.evaluate("steps[1].name")
    colourings = set()
    for button in page.all("#colouring button"):
        button.click()
        colourings.add(tuple(box.get_attribute("fill") for box in page.all("#graph .box")))
    assert len(colourings) == 3


@pytest.mark.parametrize("width", [1280, 360])
def test_500_layers_fit_the_window_and_can_be_found(page, convert, tmp_path, width):
    flags = write_residual_network(tmp_path, [f"block{i // 2}/dense{i % 2}" for i in range(500)])
    page.open(convert(*flags, "--all-integer", "--min-sqnr", "0"), width)
    assert "500 of 500" in page.find("#figures").text
    bounds = "(({left, top, right, bottom}) => [left, top, -right, -bottom])(%s.getBoundingClientRect())"
    assert np.all(np.greater(page.evaluate(bounds % "byId('scene')"), page.evaluate(bounds % "byId('graph')")))
    corners = page.evaluate(
        "[...document.querySelectorAll('.box')].map(b => `${b.x.baseVal.value} ${b.y.baseVal.value}`)"
    )
    assert len(set(corners)) == len(corners) > 750

    page.find("#filter").send_keys("block123/dense1")
    (row,) = page.all("#steps tbody tr")
    row.click()
    assert page.find("#detail h3").text == "block123/dense1"
    assert "block123/dense1" in page.find("#graph").text
    page.find("#zoom-fit").click()


def test_a_failure_says_what_to_try(page, convert, tmp_path):
    page.open(convert(*CALIBRATED, "--weight-bits", "2", "--min-sqnr", "60", status=3))
    assert not (tmp_path / "out.pb").exists()
    assert page.find("#verdict").text.startswith("Failed")
    assert "--weight-bits 8" in page.find("#advice").text


@pytest.mark.parametrize("flags", [[], ["--target", "float"]], ids=["no_data", "float"])
def test_needs_no_ranges(page, convert, flags):
    page.open(convert("--in", EXAMPLE / "graph.pbtxt", *flags))
    assert ("--target eightbit" if flags else "--calibration DATA") in page.find("#advice").text
    assert page.all("#graph .box")


def test_names_stay_text(page, convert, tmp_path):
    names = ["</script><b id=injected>", "<!--<script>", "\"'&amp;\\`${1}`", "REPORT_JSON", "é層😀", "long" * 100]
    page.open(convert(*write_residual_network(tmp_path, [*names, "bad\udcff", "last"])), 360)
    assert page.all("#injected") == []
    assert {*names, "bad\ufffd"} <= {link.text for link in page.all("#steps .link")}


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/passes/report").glob("*.json")), ids=lambda path: path.stem)
def test_stored_reports_still_open(page, quantize, tmp_path, stored):
    quantize("report", "--in", stored, "--out", tmp_path / "page.html")
    page.open(tmp_path / "page.html")
    assert len(page.all("#graph .box")) == len(json.loads(stored.read_text())["steps"])
    assert page.find("#detail h3").text
