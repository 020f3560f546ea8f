"""The report as a reader uses it, after its folder was copied away from the runs."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from physicedit_diffusers.evaluation.run import Record
from tests.browser import PHONE, both_widths, overflows_sideways
from tests.evaluation.stand_ins import PICABENCH_ROWS, command, judge, paint, picture, plan, write_picabench

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> {{ 7 * 7 }}"
COLOURS = {"backbone": "red", "physicedit": "blue", "<b>a-run-with-a-rather-long-name": "black"}
SIZE = {"width": 1248, "height": 832}


def says_yes_to_blue(request):
    return {"observation": HOSTILE, "answer": "Yes" if request.images[0].getpixel((0, 0))[2] > 128 else "No"}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    question = {"question": "Is it wet?", "answer": "Yes", "box": {"x": 512, "y": 0, "width": 900, "height": 341.3}}
    row = PICABENCH_ROWS[0] | {"input_image_size": SIZE, "annotated_qa_pairs": [question]}
    rows = [row | {"superficial_prompt": f"Wet stone {number}"} for number in range(6)]
    data = write_picabench(folder / "data", [*rows, row | {"superficial_prompt": HOSTILE, "physics_law": HOSTILE}])
    runs = [plan(folder / name, "picabench", data) for name in COLOURS]
    for run in runs:
        paint(run, lambda case, source, run=run: picture(COLOURS[run.name], source.size))
        run.write_record(Record(id="00006", seed=0, reasoning=HOSTILE))
    runs[-1].image(runs[-1].cases[0]).unlink()
    with pytest.raises(ValueError, match="incomplete"):
        judge(runs, says_yes_to_blue)
    command("report", *(run.folder for run in runs), "-o", folder / "out/report.html")
    copy = shutil.copytree(folder / "out", tmp_path_factory.mktemp("elsewhere") / "out")
    shutil.rmtree(folder)
    return copy / "report.html"


@both_widths
def test_from_the_verdict_to_a_case_and_why_it_scored_so(visit, report, screen):
    page = visit(report, screen)
    expect(page.locator(".verdict")).to_have_text(re.compile("physicedit is best .* more than chance"))
    table = page.get_by_role("table").first
    differences = table.locator("tbody tr").first.locator("[data-reference]:visible")
    expect(differences).to_contain_text(["+100.00", "+0.00"])
    page.get_by_label("Compare with").select_option("physicedit")
    expect(differences).to_contain_text(["-100.00", "on 6 cases"])

    table.get_by_role("link", name="1 lacking").first.click()
    expect(page.locator("article")).to_contain_text(["No image"])
    table.get_by_role("link", name="Light Propagation").click()
    expect(page.get_by_role("status")).to_have_text("6 of 7 cases.")
    expect(page.get_by_role("status")).to_be_in_viewport()
    page.get_by_label("Search").fill("stone 4")
    expect(page.locator("article .questions")).to_have_text(["Is it wet? Right: Yes"])
    assert not overflows_sideways(page)

    page.get_by_label("Enlarge backbone").click()
    viewer, shown = page.get_by_role("dialog"), page.locator(".stage .shown")
    expect(shown.locator("img")).to_have_js_property("naturalWidth", SIZE["width"])
    expect(viewer.locator("aside li")).to_have_text(f"Is it wet? No{HOSTILE}")
    frame, region = shown.bounding_box(), shown.locator(".region.bad").bounding_box()
    assert frame["width"] > 0.7 * screen["viewport"]["width"]
    upper_right = {"x": frame["x"] + frame["width"] / 2, "y": frame["y"]} | {side: frame[side] / 2 for side in SIZE}
    assert region == pytest.approx(upper_right, abs=1)

    viewer.get_by_role("button", name="physicedit").click()
    expect(shown.locator(".region.good")).to_be_visible()
    viewer.get_by_role("button", name="Regions").click()
    expect(shown.locator(".region")).to_be_hidden()
    viewer.get_by_role("button", name="Source").click()
    expect(shown.get_by_alt_text("Source")).to_be_visible()
    assert shown.bounding_box() == frame


def test_on_a_dark_phone_the_chart_is_whole_row_names_stay_and_text_stays_text(visit, report):
    page = visit(f"{report.as_uri()}#item=00006", PHONE, color_scheme="dark")
    expect(page.locator("article h3")).to_have_text([HOSTILE])
    assert page.locator("article").text_content().count(HOSTILE) == 2 + 3 * 2
    assert page.title() == f"PICABench: {', '.join(COLOURS)}"
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"

    ends = page.locator(".chart *").evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
    assert max(ends) <= PHONE["viewport"]["width"]
    table = page.locator(".scrolling").first
    table.scroll_into_view_if_needed()
    assert table.evaluate("table => { table.scrollLeft = 9999; return table.scrollLeft }") > 100
    expect(table.get_by_role("link", name="Overall")).to_be_in_viewport(ratio=1)
