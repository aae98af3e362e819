"""Benchmark result rows and their Markdown format."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reference:
    """A measurement of something other than pysched, in the unit of its `Row`."""

    name: str
    value: float


@dataclass(frozen=True)
class Row:
    label: str
    value: float
    unit: str
    target: str = ""
    reference: Reference | None = None


HEADER = "| what | pysched | reference | ratio | target |\n|---|---|---|---|---|"


def format_row(row: Row) -> str:
    reference = ratio = ""
    if row.reference:
        reference = f"{row.reference.name}: {_format_number(row.reference.value)} {row.unit}"
        fraction = row.value / row.reference.value
        ratio = f"{fraction:.2f}x" if fraction >= 0.5 else f"1/{1 / fraction:.1f}"
    value = f"{_format_number(row.value)} {row.unit}"
    return f"| {row.label} | {value} | {reference} | {ratio} | {row.target} |"


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
