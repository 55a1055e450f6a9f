import re
import subprocess

import pytest

from docs import generate
from prepcli.recipe.loading import parse_recipe
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def name(page):
    return page.name


def test_the_generated_pages_are_fresh():
    for page, content in generate.references().items():
        assert page.read_text() == content, "run `make docs`"


@pytest.mark.parametrize("page", generate.pages_with_examples(), ids=name)
def test_the_examples_run_and_print_what_is_shown(page, tmp_path):
    assert generate.with_fresh_output(page, tmp_path) == page.read_text(), "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_recipes_have_no_mistake_and_links_lead_somewhere(page):
    text = page.read_text()
    for recipe in re.findall(r"^```yaml.*?\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        assert not parse_recipe(recipe, page.name).mistakes
    for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (page.parent / link).exists(), link


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_readme_shows_the_commands_of_make_demo():
    """They are run, with the rest of its examples; CI runs `make test` itself."""
    lines = subprocess.run(
        ["make", "-n", "demo"], cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout
    commands = re.findall(r"/bin/(prepcli (?:fit|apply) .*)", lines)
    assert len(commands) == 2
    assert all(f"$ {command}\n" in (ROOT / "README.md").read_text() for command in commands)
