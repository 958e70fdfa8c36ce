"""The review pages, in headless Chromium."""

import shutil
from dataclasses import replace

import cv2
import pytest

from tests.sync.rig import FLAGGED, NORMAL, Station, scan

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)

QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
QUIET += ["--disable-component-update", "--disable-sync"]
SITE = "<b>Hill</b> & dale"
PATIENCE = 180_000


@pytest.fixture(scope="module")
def chromium():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(chromium, server):
    """Logged in. Fails if anything is fetched from elsewhere, or breaks the content security policy."""
    with chromium.new_context(base_url=server.url) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE)
        page.on("request", lambda request: request.url.startswith((server.url, "data:")) or faults.append(request.url))
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.goto("/fleet")
        page.get_by_label("Name").fill("Reviewer")
        page.get_by_label("Password").fill(server.add_reviewer("Reviewer"))
        page.keyboard.press("Enter")
        page.wait_for_url("**/fleet")
        yield page
    assert faults == []


def shown(viewer):
    image = viewer.locator("img:visible")
    expect(image).to_have_js_property("complete", True)
    assert image.evaluate("image => image.naturalWidth") > 100
    return image.get_attribute("alt")


def test_a_reviewer_answers_a_flagged_visit(home, server, page):
    site = Station(home).enrol(server, SITE)
    volume = replace(FLAGGED, frame=1, frame_scores=(0.1, 0.4, 0.1))
    case = site.visit("p1", volume, NORMAL, frames=[scan("amd")] * 3, symptoms=["distortion"], acuity={"R": "6/18"})
    earlier = site.visit("typed wrongly", NORMAL, consent=False)
    site.clinic.visits.update(earlier, patient_id="p1")
    site.sync()

    page.get_by_role("link", name="Queue").click()
    expect(page.locator("tbody tr")).to_contain_text(["Urgent"])
    expect(page.locator("tbody")).to_contain_text(SITE)
    page.get_by_role("link", name="Review").click()
    for text in ("New distortion", "acuity 6/18", "Uncertain.", "40%", "cannot rule out", "other visits"):
        expect(page.locator("main")).to_contain_text(text)
    viewer = page.locator(".viewer").first
    assert shown(viewer) == "OCT scan: Slice 2"
    viewer.get_by_text("Slice 3").click()
    page.keyboard.press("ArrowRight")
    assert shown(viewer) == "OCT scan: Overlay"

    page.locator("#eye-R").get_by_label("Disease").check()
    page.locator("#eye-R").get_by_label("Wet AMD").check()
    page.locator("#eye-L").get_by_label("Normal", exact=True).check()
    page.locator("#urgency [value=urgent]").check()
    page.get_by_label("Screen again in a year").check()
    page.get_by_role("button", name="Send the verdict").click()
    expect(page.get_by_role("alert")).to_contain_text("go together")
    page.get_by_label("Refer to the eye hospital").check()  # the rest of the form is as it was left
    page.get_by_role("button", name="Send the verdict").click()
    expect(page.get_by_role("status")).to_contain_text("saved")
    expect(page.locator("h1")).to_have_text("0 visits waiting")

    site.sync()
    assert site.get(case).answer.verdict.diagnoses == {"R": ("wet age-related macular degeneration",), "L": ("normal",)}
    page.get_by_role("link", name="Fleet").click()
    expect(page.locator("#stations tr").last).to_contain_text("50% (1 of 2)")
    expect(page.locator("#classes")).to_contain_text("Age-related macular degeneration")
    page.get_by_role("link", name="Export").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    assert "wet AMD" in download.value.path().read_text()
    page.get_by_role("button", name="Log out").click()
    page.goto("/")
    expect(page.locator("h1")).to_have_text("Log in to review")


def test_an_upload_gets_the_stations_analysis_and_a_bad_file_a_reason(server, page):
    def upload(content):
        page.get_by_label("Image", exact=True).first.set_input_files(
            {"name": "Jane.png", "mimeType": "image/png", "buffer": content}
        )
        page.get_by_role("button", name="Analyse").click()

    page.get_by_role("link", name="Analyse an image").click()
    png = cv2.imencode(".png", scan("hole"))[1].tobytes()
    upload(png[:2000])
    expect(page.get_by_role("alert")).to_contain_text("again")
    upload(png)
    expect(page.locator(".finding")).to_contain_text("Macular hole")
    assert shown(page.locator(".viewer")).endswith("Overlay")
    assert (server.count("images"), "Jane" in str(server.rows("audit"))) == (0, False)
