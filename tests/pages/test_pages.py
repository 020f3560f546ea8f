import io
import shutil

import jinja2
import pytest
from PIL import Image
from playwright.sync_api import expect

from physicedit_diffusers.pages import Collection, Item, Page
from tests.browser import both_widths, overflows_sideways

HOSTILE = "</script><img src=x onerror=\"document.title='run'\"> {{ 7 * 7 }} & é"
COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
TEMPLATES = {
    "page": """{% extends "base.html.jinja" %}{% block title %}Things{% endblock %}
        {% block body %}<a href="{{ link_to(Kind=kind) }}">That kind</a>{% endblock %}""",
    "item": """{% from "macros.html.jinja" import picture %}<h3>{{ title }}</h3><div class="pictures">
        {% for n in range(3) %}{{ picture(strip, "Frame %d" % n, (600, 400), part=(n, 3)) }}{% endfor %}</div>""",
}


def strip():
    image, file = Image.new("RGB", (1800, 400)), io.BytesIO()
    for number, colour in enumerate(COLOURS):
        image.paste(colour, (600 * number, 0, 1800, 400))
    image.save(file, "PNG")
    return file.getvalue()


def write(path, count=250, make=strip, **options):
    page = Page(path, "physicedit_diffusers.pages", **options)
    page.environment.loader.loaders.append(jinja2.DictLoader(TEMPLATES))
    address = page.add_file("strip.png", make)

    def item(number):
        title, kind = (HOSTILE, HOSTILE) if number == 7 else (f"Café number {number}", ["even", "odd"][number % 2])
        html = page.render("item", title=title, strip=address)
        return Item(f"a/{number} #", html, title, {"Kind": kind}, {"First": -number, "Last": number})

    page.write("page", Collection(map(item, range(count)), "things"), kind=HOSTILE)
    return path


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    write(folder / "first/my #1 report.html")
    return shutil.move(folder / "first", folder / "copy") / "my #1 report.html"


def ids(page):
    return page.locator("article .permalink")


def colour_in_view(page):
    expect(page.locator(".stage .shown img")).to_have_js_property("complete", True)
    shot = Image.open(io.BytesIO(page.locator(".stage .shown").screenshot())).convert("RGB")
    assert shot.getpixel((5, 5)) == shot.getpixel((shot.width - 5, 5))
    return shot.getpixel((5, 5))


@both_widths
def test_search_filter_order_and_link(visit, copied, screen):
    page = visit(copied, screen)
    expect(page.get_by_role("status")).to_have_text("250 things, showing 1 to 20.")
    assert not overflows_sideways(page)
    page.get_by_label("Search").fill("CAFE  24")
    page.get_by_label("Kind").select_option("odd")
    page.get_by_label("Order").select_option("Last")
    expect(ids(page)).to_have_text([f"a/{number} #" for number in (249, 247, 245, 243, 241)])
    expect(ids(visit(page.url, screen))).to_have_count(5)

    page.get_by_role("link", name="a/243 #").click()
    expect(ids(page)).to_have_text(["a/243 #"])
    page.reload()
    expect(ids(page)).to_have_text(["a/243 #"])
    page.go_back()
    expect(ids(page)).to_have_count(5)
    page.get_by_role("link", name="Show all").click()
    page.get_by_label("Page", exact=True).fill("99")
    page.keyboard.press("Enter")
    expect(ids(page).last).to_have_text("a/249 #")


def test_text_stays_text(visit, copied):
    page = visit(copied)
    page.get_by_role("link", name="That kind").click()
    expect(page.locator("article h3")).to_have_text([HOSTILE])
    page.get_by_label("Enlarge Frame 0").click()
    expect(page.locator("#viewer-title")).to_have_text(HOSTILE)
    assert page.title() == "Things"


def test_the_large_view_works_by_keyboard_and_crosses_pages(visit, copied):
    page = visit(copied)
    expect(ids(page)).to_have_count(20)
    page.get_by_label("Enlarge Frame 1").last.press("Enter")
    assert colour_in_view(page) == COLOURS[1]
    for key, number in (("ArrowRight", 2), ("ArrowRight", 0), ("3", 2)):
        page.keyboard.press(key)
        assert colour_in_view(page) == COLOURS[number]

    for key in ("z", "Shift+ArrowDown"):
        page.keyboard.press(key)
    place = page.locator(".stage .shown").bounding_box()
    page.keyboard.press("ArrowLeft")
    assert page.locator(".stage .shown").bounding_box() == place
    assert place["width"] > 1280

    page.keyboard.press("ArrowDown")
    expect(page.locator("#viewer-title")).to_have_text("Café number 20")
    page.keyboard.press("Escape")
    expect(page.get_by_label("Enlarge Frame 1").first).to_be_focused()


def test_a_single_file_needs_no_folder_and_another_page_says_that_it_does(visit, tmp_path, copied):
    page = visit(write(tmp_path / "one.html", 3, single_file=True), color_scheme="dark")
    assert [path.name for path in tmp_path.iterdir()] == ["one.html"]
    page.get_by_label("Enlarge Frame 2").first.click()
    assert colour_in_view(page) == COLOURS[2]
    assert max(Image.open(io.BytesIO(page.screenshot())).convert("RGB").getpixel((2, 2))) < 40

    alone = visit(shutil.copyfile(copied, tmp_path / "alone.html"))
    expect(alone.get_by_role("status")).to_contain_text("Keep the folder my #1 report_files beside this page")


def test_rewriting_keeps_what_is_needed_and_never_takes_anothers_folder(tmp_path):
    write(tmp_path / "page.html")
    write(tmp_path / "page.html", 3, make=lambda: pytest.fail("It was made again."))
    assert sorted(path.suffix for path in (tmp_path / "page_files").glob("[!.]*")) == [".js", ".png"]

    (tmp_path / "saved_files").mkdir()
    (tmp_path / "saved_files/notes.txt").touch()
    with pytest.raises(FileExistsError, match="holds other files"):
        write(tmp_path / "saved.html")
