"""Help pages and shell completion."""

import re

import pytest

from prepcli.cli.main import command_group
from prepcli.data.settings import ReadOptions

COMMANDS = [
    *("profile", "init", "clean", "fit", "apply", "invert", "pack"),
    *("explain", "diff", "check", "lint", "audit", "compare", "steps", "schema"),
]


def test_the_overview_gives_each_command_one_line_in_80_columns(project, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    listing = project.run("--help").stdout.partition("Get started")[2].partition("Options")[0]
    assert re.findall(r"^  (\w+) +[A-Z].*\.$", listing, re.MULTILINE) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_every_flag_in_60_columns(project, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "60")
    page, _, example = project.run(command, "--help").stdout.partition("\nExample\n")
    assert example.startswith(f"  prepcli {command}")
    assert max(map(len, (page + "\n" + example).splitlines())) <= 60
    pasted = example.replace("\\\n", "")
    assert pasted.count("\n") == 1
    assert pasted.split() == command_group().commands[command].epilog.split()[1:]
    flags = {flag for each in command_group().commands[command].params for flag in each.opts if "--" in flag}
    assert flags <= set(page.split())


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"explain", "diff", "pack", "steps", "schema"}))
def test_each_read_option_is_a_flag_of_each_command_that_reads_a_table(command):
    assert set(ReadOptions.__struct_fields__) <= {
        each.name for each in command_group().commands[command].params
    }


def test_options_are_grouped(project):
    headings = re.findall(r"^[A-Z][\w ]+$", project.run("fit", "-h").stdout, re.MULTILINE)
    assert headings == [
        "Options",
        "Bad values",
        "Resources",
        "Reading files",
        "Reshaping",
        "Parsing values",
        "Example",
    ]


def test_no_arguments_is_a_usage_error_that_shows_the_help(project):
    result = project.run(status=2)
    assert (result.stdout, result.stderr) == ("", project.run("--help").stdout)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("prepcli ex", ["explain"]),
        ("prepcli fit --state", ["--state-only"]),
        ("prepcli fit --separator se", ["semicolon"]),
        ("prepcli steps impute_", ["impute_knn", "impute_iterative"]),
        ("prepcli explain fitted c", ["city", "city_a", "city_b"]),
        ("prepcli check fitted/state.json new.csv --ignore c", ["city"]),
        ("prepcli explain absent.json c", []),
    ],
)
def test_completion(project, monkeypatch, typed, offered):
    project.fit("columns: {city: [one_hot]}", "city,x,c\\$(ls),c\x1b\na,1,1,1\nb,2,2,2\n")
    monkeypatch.setenv("_PREPCLI_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", typed)
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
    assert project.run().stdout.split() == offered


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_documented_line_prints_a_completion_script(project, monkeypatch, shell):
    monkeypatch.setenv("_PREPCLI_COMPLETE", f"{shell}_source")
    assert f"_PREPCLI_COMPLETE=complete_{shell}" in project.run().stdout
