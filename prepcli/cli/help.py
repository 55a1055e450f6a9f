"""Help pages and shell completion.

Typer groups options only when it draws with Rich, and cuts their names short in a narrow terminal. These
pages are made of the same blocks as all other output, so they are grouped in a pipe too.
"""

import sys
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from prepcli.cli.terminal import Block, Definitions, Paragraph, render
from prepcli.data.errors import PrepcliError


class CommandWithHelp(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        return render(help_page(ctx), sys.stdout)


class GroupWithHelp(TyperGroup):
    def get_help(self, ctx: Any) -> str:
        return render(help_page(ctx), sys.stdout)


def help_page(context: Any) -> Iterator[Block]:
    """The help of a context's command. Typer does not export the class of its contexts."""
    command = context.command
    usage, panels = [context.command_path, "[OPTIONS]"], dict[str, list[tuple[str, str]]]()
    if isinstance(command, TyperGroup):
        usage.append("COMMAND ...")
        for name, each in command.commands.items():
            summary = (each.help or "").partition("\n")[0]
            panels.setdefault(getattr(each, "rich_help_panel", ""), []).append((name, summary))
    for parameter in command.get_params(context):
        if isinstance(parameter, TyperArgument):
            name = f"{parameter.name}{'...' if parameter.nargs == -1 else ''}".upper()
            usage.append(name if parameter.required else f"[{name}]")
        elif record := parameter.get_help_record(context):
            term = record[0].replace("<", "").replace(">", "")
            text = getattr(parameter, "help", "") + " Required." * parameter.required
            panels.setdefault(getattr(parameter, "rich_help_panel", "") or "Options", []).append((term, text))
    yield Paragraph(" ".join(usage), "bold", "Usage:")
    for paragraph in (command.help or "").split("\n\n"):
        yield from ("", Paragraph(" ".join(paragraph.split()), indent=2, hanging=0))
    for title in sorted(panels, key=lambda title: title != "Options" or isinstance(command, TyperGroup)):
        yield from ("", Definitions(title, panels[title]))
    heading, *lines = (command.epilog or "").splitlines()
    yield from ("", Paragraph(heading, "bold"))
    yield from (Paragraph(line.strip(), indent=2, continued=" \\") for line in lines)


def complete_steps() -> list[str]:
    from prepcli.steps.registry import step_names

    return step_names()


def complete_columns(context: typer.Context) -> list[str]:
    """A state's inputs, and for `explain` its outputs too."""
    from prepcli.recipe.state_file import read_state, state_path

    # While an option lacks its value, the parser leaves the arguments in `args`.
    path = context.params.get("state") or next(iter(context.args), "")
    try:
        state = read_state(state_path(path))
    except (PrepcliError, OSError):
        return []
    names = [*state.inputs, *(state.outputs if context.info_name == "explain" else [])]
    # Zsh evaluates the completions, and Typer does not escape a backslash for it.
    return [name for name in dict.fromkeys(names) if name.isprintable() and "\\" not in name]
