"""The page in a real browser. `make browser` installs one."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import automed
from serving import STUDIES, served

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, or on a request that leaves the machine."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request", lambda r: r.url.startswith(("http://127.", "data:", "blob:")) or faults.append(r)
    )
    yield page
    page.close()
    assert not faults


@pytest.mark.parametrize("task", STUDIES)
def test_dropped_files_get_the_numbers_of_predict(page, run, tmp_path, task):
    write, settings = STUDIES[task]
    result = run(settings, write(tmp_path / "study"))
    file = min((tmp_path / "study").rglob("*.png"))
    (tmp_path / "one.csv").write_text(f"path,age\n{file},61")
    [expected] = automed.load(result).predict(tmp_path / "one.csv").to_pylist()
    sent = {file.name: file.read_bytes(), f"{MARKUP}.png": b"no picture"}
    with served(result) as client:
        page.goto(str(client.base_url))
        expect(page.get_by_role("note")).to_contain_text("For research only")
        expect(page.locator("#try-page")).to_be_visible()
        page.set_input_files(
            "#files", [{"name": n, "mimeType": "image/png", "buffer": b} for n, b in sent.items()]
        )
        if "data.variables" in settings:
            page.get_by_role("group", name="All files").get_by_label("age").fill("61")
            page.get_by_role("button", name="Ask the model").click()
        expect(page.locator("#tally")).to_have_text("1 answered, 1 not", timeout=60_000)
    expect(page.locator("#cases .error")).to_contain_text(MARKUP)
    shown = [float(each.get_attribute("title")) for each in page.locator("td[title]").all()]
    numbers = [v for name, v in expected.items() if isinstance(v, float) and name != "predicted"]
    assert shown == pytest.approx(numbers, rel=1e-5)
    image = page.locator("#cases img")
    marked = image.get_attribute("src")
    page.get_by_role("checkbox").uncheck()
    assert image.get_attribute("src") != marked
    with page.expect_download() as download:
        page.get_by_text("Download the table").click()
    assert file.name in download.value.path().read_text("utf-8-sig")


def test_a_review_goes_by_keyboard_and_outlasts_the_page(page, run, tmp_path):
    table = STUDIES["classes"][0](tmp_path / "study")
    table.write_text(table.read_text().replace("tumour", MARKUP))
    with served(run(None, table)) as client:
        classes = client.get("api/model").json()["classes"]
        other = 1 - classes.index(client.get("api/review/2").json()["label"])
        page.goto(f"{client.base_url}#review")
        for number, key in enumerate(["k", str(other + 1), "x"], 1):
            expect(page.locator("#place")).to_contain_text(f"Case {number} of")
            expect(page.locator("#opinion")).to_be_empty()
            page.keyboard.press(key)
            expect(page.locator("#opinion")).to_contain_text("The model said")
            page.keyboard.press("ArrowRight")
        page.reload()
        expect(page.locator("#place")).to_contain_text("Case 4 of")
        expect(page.locator("#decided")).to_have_text("1 kept, 1 changed, 1 excluded")
        expect(page.locator("#change")).to_contain_text(MARKUP)
        with page.expect_download() as download:
            page.get_by_text("Export the corrected manifest").click()
        assert download.value.path().read_text("utf-8-sig").count("by a reviewer") == 1
        with page.expect_popup() as report:
            page.get_by_role("link", name="Report").click()
        expect(report.value.get_by_role("note")).to_contain_text("For research only")


@pytest.mark.parametrize(
    ("task", "keys", "said"),
    [
        ("regression", ["c", "7", "Enter"], "changed to 7."),
        ("multi_label", ["1", "2", "c"], "changed to"),
        ("segmentation", ["x"], "excluded"),
    ],
)
def test_each_kind_of_label_is_changed_by_keyboard(page, run, tmp_path, task, keys, said):
    write, settings = STUDIES[task]
    with served(run(settings, write(tmp_path / "study"))) as client:
        page.goto(f"{client.base_url}#review")
        expect(page.locator("#scan img")).to_be_visible()
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("#saved")).to_contain_text(said)
