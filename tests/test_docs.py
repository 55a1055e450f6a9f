import re
import subprocess

import pytest

from docs import generate
from prepcli.recipe.loading import parse_recipe
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def name(page):
    return str(page.relative_to(ROOT))


def links(page):
    found = re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_fresh():
    for page, content in generate.references().items():
        assert page.read_text() == content, "run `make docs`"


@pytest.mark.parametrize("page", generate.pages_with_examples(), ids=name)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path):
    assert generate.with_fresh_output(page, tmp_path) == page.read_text(), "run `make docs`"


# The recipe in plugins.md needs that page's package, which tests/steps/test_plugins.py installs.
@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "plugins.md"], ids=name)
def test_recipes_are_valid(page):
    for recipe in re.findall(r"^```yaml.*?\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        assert not parse_recipe(recipe, page.name).mistakes


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"], ids=name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


@pytest.mark.parametrize("index", ["README.md", "docs/README.md"])
def test_the_index_lists_every_page(index):
    linked = {target for target, _ in links(ROOT / index)}
    assert set(PAGES[1:]) - linked - {ROOT / index} == set()


def test_the_readme_shows_the_commands_of_make_demo():
    """They are run, with the rest of its examples; CI runs `make test` itself."""
    lines = subprocess.run(
        ["make", "-n", "demo"], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout
    commands = re.findall(r"/bin/(prepcli (?:fit|apply) .*)", lines)
    assert len(commands) == 2
    assert all(f"$ {command}\n" in (ROOT / "README.md").read_text() for command in commands)
