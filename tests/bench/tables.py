"""Interleaves the variants of a benchmark, so that machine noise affects all alike, and prints a table."""

import statistics
from collections import defaultdict


def interleaved(rounds, variants, measure):
    """`measure(variant)` gives figures by name. Returns them as {figure: {variant's name: [values]}}."""
    results = defaultdict(lambda: defaultdict(list))
    names = list(variants)
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            for figure, value in measure(variants[name]).items():
                results[figure][name].append(value)
    return {figure: {name: rows[name] for name in names if name in rows} for figure, rows in results.items()}


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def show(results, ours="weft"):
    """Medians, their spread, and the ratio of ours to each."""
    for figure, rows in results.items():
        print(f"\n| {figure} | median | least to most | {ours} / this |\n|---|---|---|---|")
        for name, values in rows.items():
            median = statistics.median(values)
            ratio = f"{statistics.median(rows[ours]) / median:.2f}" if median and name != ours and ours in rows else ""
            print(
                f"| {name} | {_number(median)} | {_number(min(values))} to {_number(max(values))} | {ratio} |",
                flush=True,
            )


def less(results, figure, baseline="none", per=1):
    """One figure's rows, minus the baseline of the same round, divided by `per`."""
    rows = results[figure]
    return {
        name: [(value - base) / per for value, base in zip(values, rows[baseline], strict=True)]
        for name, values in rows.items()
        if name != baseline
    }
