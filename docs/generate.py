"""Rewrites what the manual takes from the code: two reference pages, and the output under each `$` line.

Run it with `make docs`. A test fails when a page is not as this would leave it.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import typer

from prepcli.cli import main
from prepcli.cli.help import help_page
from prepcli.cli.terminal import plain_text
from prepcli.recipe.reference import StepEntry, entries

ROOT = Path(__file__).parent.parent
GENERATED = "<!-- Generated from the code by `make docs`. -->"
_BLOCK = re.compile(
    r"^```(console|python|yaml)(?: title=\"([\w.]+)\")?\n(.*?)^```$", re.MULTILINE | re.DOTALL
)
# An example that imports one of these runs only if it is installed.
_OPTIONAL = re.compile(r"^(?:import|from) (lightgbm|xgboost|torch)\b", re.MULTILINE)
# A command that needs no shell: plain words, perhaps on several lines, and perhaps a comment.
_PLAIN = re.compile(r"prepcli ((?:[\w ./=,:%-]|\\\n)+)(?: #.*)?")


def pages_with_examples() -> list[Path]:
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    return [page for page in pages if re.search("^```(console|python)", page.read_text(), re.MULTILINE)]


def references() -> dict[Path, str]:
    return {ROOT / "docs/steps.md": _steps(), ROOT / "docs/commands.md": _commands()}


def with_fresh_output(page: Path, folder: Path) -> str:
    """Runs a page's blocks from top to bottom, in a folder that has the sample data and the recipes."""
    for name in ("sample_data", "recipes"):
        shutil.copytree(ROOT / name, folder / name)
    program: list[str] = []
    in_process = page != ROOT / "README.md"  # Starting Python takes longer than most examples.

    def run(block: re.Match[str]) -> str:
        language, title, body = block.groups()
        if title:
            (folder / title).write_text(body)
        elif language == "python" and all(map(find_spec, _OPTIONAL.findall(body))):
            program.append(body)
        elif language == "console":
            commands = re.findall(r"^\$ ((?:.*\\\n)*.*)", body, re.MULTILINE)
            shown = "".join(f"$ {each}\n{_output(each, folder, in_process)}" for each in commands)
            return f"```console\n{shown}```"
        return block[0]

    text = _BLOCK.sub(run, page.read_text())
    if program:
        (folder / "examples.py").write_text("\n".join(program))
        _output("python -W error examples.py", folder)
    return text


def _output(command: str, folder: Path, in_process: bool = False) -> str:
    """A command may fail only if its line ends in a comment that says so: `# status 1`."""
    if in_process and (plain := _PLAIN.fullmatch(command)):
        status, printed = _run_here(shlex.split(plain[1].replace("\\\n", "")), folder)
    else:
        status, printed = _run_in_bash(command, folder)
    wanted = re.search(r"# status (\d+)$", command)
    if status != (int(wanted[1]) if wanted else 0):
        raise RuntimeError(f"`{command}` ended with status {status}:\n{printed}")
    return printed


def _run_here(arguments: list[str], folder: Path) -> tuple[int, str]:
    printed = io.BytesIO()
    stream = io.TextIOWrapper(printed, "utf-8", write_through=True)
    with (
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, COLUMNS="80"),
        mock.patch.multiple(sys, stdout=stream, stderr=stream),
    ):
        return main.run(arguments), printed.getvalue().decode()


def _run_in_bash(command: str, folder: Path) -> tuple[int, str]:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = os.environ | {"PATH": path, "COLUMNS": "80"}
    done = subprocess.run(
        ["bash", "-c", command],
        cwd=folder,
        env=settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


def _steps() -> str:
    every = entries()
    families = {each.family: [one for one in every if one.family == each.family] for each in every}
    lines = [
        f"{GENERATED}\n# Steps\n",
        "`prepcli steps NAME` prints the same entries. The first option is the one that `name: value`",
        "sets, and `c` stands for the column's name. [Recipes](recipes.md) has the options and rules",
        "that all steps share.\n",
        "| family | steps |\n|---|---|",
        *(
            f"| {family} | {', '.join(f'[{s.name}](#{s.name})' for s in steps)} |"
            for family, steps in families.items()
        ),
    ]
    for family, steps in families.items():
        lines += [f"\n## {family}", *map(_step, steps)]
    return "\n".join(lines) + "\n"


def _step(step: StepEntry) -> str:
    parts = [f"\n### {step.name}", *step.text, f"*{'; '.join(step.traits).capitalize()}.*"]
    if step.options:
        defaults = ("required" if o.required else f"`{o.default}`" if o.default else "" for o in step.options)
        rows = (
            f"| `{o.name}` | {o.takes} | {default} |"
            for o, default in zip(step.options, defaults, strict=True)
        )
        parts.append("\n".join(["| option | takes | default |", "|---|---|---|", *rows]))
    return "\n\n".join(
        [*parts, f"```yaml\n{step.example}\n```", *filter(None, [step.appendix and step.appendix.strip()])]
    )


def _commands() -> str:
    group = main.command_group()
    top = typer.Context(group, info_name="prepcli", **group.context_settings)
    contexts = {f"## {name}": typer.Context(each, top, name) for name, each in group.commands.items()}
    parts = [
        f"{heading}\n\n```text\n{plain_text(help_page(context), 100)}\n```"
        for heading, context in {f"{GENERATED}\n# Commands": top, **contexts}.items()
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    for reference, content in references().items():
        reference.write_text(content)
    for example_page in pages_with_examples():
        with tempfile.TemporaryDirectory() as scratch:
            example_page.write_text(with_fresh_output(example_page, Path(scratch)))
