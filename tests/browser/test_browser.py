"""The report in a real browser. It needs the `browser` extra, and Chromium or Chrome on the PATH."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from test_plot import described, moving, planted, two_sided

from mmsbjax.report import render

HOSTILE = [
    "</script><script>window.ran = 1</script>",
    '"><img src=x onerror="window.ran = 1">',
    "<!--<script>",
    "__proto__",
    "{{ 7 * 7 }} ${window.ran = 1} \\",
]
PHONE = {"width": 360, "height": 700}


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a page from a file. It must ask for nothing else, and raise no error."""
    faults = []

    def open_report(html, **options):
        (file := tmp_path / "report.html").write_text(html, encoding="utf-8")
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))
        page.goto(file.as_uri())
        return page

    yield open_report
    assert not faults


def look_up(page, text):
    page.get_by_role("searchbox").fill(text)
    page.get_by_role("searchbox").press("Enter")
    return page.locator("#node")


@pytest.fixture(scope="module")
def staff():
    names = ["Zoë of Accounts", *(f"Desk {at}" for at in range(1, 200))]
    posterior = described(moving(planted(200, 20)[0]), name=names)
    return posterior, render(posterior)


def test_a_node_is_found_by_its_name_or_its_id(open_report, staff):
    posterior, html = staff
    page = open_report(html)
    card = look_up(page, "accounts ZOE")
    expect(card.locator("h3")).to_have_text("Zoë of Accounts (0)")
    expect(card.locator("[data-part=groups] tr").first).to_contain_text(f"{posterior.memberships.loc[0].max():.0%}")
    expect(card.locator("[data-part=path] time")).to_have_text(["10", "20", "40"])
    likely = posterior.explain(posterior.top_links(3, source=0, new_only=True))
    expect(card.locator("[data-part=likely] a")).to_have_text([f"Desk {node} ({node})" for node in likely.target])
    expect(card.locator("[data-part=likely] .aside")).to_have_text(likely.reasons.tolist())

    partner = card.locator("[data-part=partners] a").first
    name = partner.text_content()
    partner.click()
    expect(card.locator("h3")).to_have_text(name)
    page.go_back()
    expect(card.locator("h3")).to_have_text("Zoë of Accounts (0)")

    expect(look_up(page, "19").locator("h3")).to_have_text("Desk 19 (19)")  # and not 119 or 190
    look_up(page, "nobody")
    expect(page.get_by_role("status")).to_contain_text("No node")


@pytest.mark.parametrize("scripts", [True, False])
def test_a_group_opens_into_its_subgroups_and_their_rosters(open_report, staff, scripts):
    posterior, html = staff
    page = open_report(html, java_script_enabled=scripts, viewport=PHONE)
    expect(page.locator(".branch > summary:visible")).to_have_count(12)
    expect(page.get_by_role("searchbox")).to_have_count(int(scripts))
    top = page.locator("body > .branch:has(.branch)").first
    top.locator("summary").first.click()
    inner = top.locator(".branch").first
    expect(page.locator(".roster a:visible")).to_have_count(0)
    inner.locator("summary").click()
    main, group = posterior.describe_nodes()["group"], int(inner.get_attribute("id").removeprefix("group-"))
    shown = page.locator(".roster a:visible bdi:last-child").all_text_contents()
    assert sorted(map(int, shown)) == main.index[main == group].tolist()


def test_a_card_leads_to_its_group_and_fits_a_phone(open_report, staff):
    page = open_report(staff[1], viewport=PHONE)
    look_up(page, "Desk 7").locator("[data-part=groups] a").first.click()
    expect(page.locator(".roster a:visible", has_text="Desk 7 (7)")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_hostile_labels_stay_text(open_report):
    posterior, network = planted([*HOSTILE, "x" * 500, *"abcdef"])
    posterior = moving(described(posterior, name=[*HOSTILE[::-1], *[None] * 7])).rename_groups(HOSTILE[:3])
    html = render(posterior, network=network.annotated(file=HOSTILE[1]))
    # Without the page's own policy, so that it is the escaping that is tested.
    page = open_report(html, bypass_csp=True, viewport=PHONE)
    for label, name in zip(HOSTILE, HOSTILE[::-1], strict=True):
        expect(look_up(page, label).locator("h3")).to_have_text(label if label == name else f"{name} ({label})")
    expect(look_up(page, "xxx").locator("h3")).to_have_text("x" * 500)
    assert page.evaluate("window.ran") is None and page.locator("img:not([src^=data])").count() == 0
    assert page.locator("script").count() == 2
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_label_on_both_sides_is_two_nodes(open_report):
    page = open_report(render(two_sided()[0]))
    page.get_by_role("searchbox").fill("3")
    expect(page.locator("#matches li")).to_have_count(2)
    page.locator("#matches li", has_text="a target").locator("a").first.click()
    expect(page.locator("[data-part=facts]")).to_contain_text("A target with")
