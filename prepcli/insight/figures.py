"""Numbers as a reader wants them in a sentence or on an axis."""


def figure(value: float, digits: int = 6) -> str:
    """Every whole digit, and fractions up to `digits` in all."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def percent(share: float) -> str:
    """0% and 100% are kept for none and all."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"
