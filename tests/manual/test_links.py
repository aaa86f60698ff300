"""Every relative link of the manual leads to a file, and to a heading where it names one."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
_OUTSIDE_DOCS = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "cases/SOURCES.md", "reports/sweeps/README.md"]
PAGES = [*(ROOT / name for name in _OUTSIDE_DOCS), *sorted((ROOT / "docs").glob("*.md"))]


def prose_of(page):
    return re.sub(r"(?ms)^[ >]*```.*?^[ >]*```", "", page.read_text("utf-8"))


def links_in(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def anchors_in(page):
    """As GitHub makes them. It numbers a heading that is repeated."""
    headings = [re.sub(r"\]\(.*?\)", "", heading) for heading in re.findall(r"(?m)^#+ (.+)", prose_of(page))]
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{number}" if number else name for name, count in counts.items() for number in range(count)}


def broken_links_in(page):
    def resolves(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return target.exists() and (not anchor or anchor in anchors_in(target))

    return [link for link in links_in(page) if not resolves(link)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_resolves(page):
    assert broken_links_in(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text('# What "fits" covers\n```\n# code\n```\n[a](#what-fits-covers) [`b`](page.md#code) ![c](gone.png)')

    assert broken_links_in(page) == ["page.md#code", "gone.png"]


def test_the_readmes_table_lists_every_page():
    table = (ROOT / "README.md").read_text("utf-8").partition("\n## Manual\n")[2]

    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in table] == []
