"""Advice and findings, laid out as errors are, but wrapped, as they are longer."""

from prepcli.cli.terminal import wrapped


def remark(heading: str, details: dict[str, str | None]) -> str:
    """`details` maps a label, such as "hint:", to its text."""
    lines = [wrapped(f"{label} {text}", "  ") for label, text in details.items() if text]
    return "\n".join([wrapped(heading, hanging="    "), *lines])
