"""Numbers with fewer digits."""

_UNITS = ((1e9, "B"), (1e6, "M"), (1e3, "k"))


def settled(value: float) -> float:
    """Without the last bits, in which machines differ, so that all sort and print it alike."""
    return float(f"{value:.10g}") if abs(value) > 1e-12 else 0.0


def compact(value: float) -> str:
    """Three significant digits: 0.25, 812, 3.4k, 124M."""
    rounded = float(f"{value:.3g}")
    size, suffix = next((unit for unit in _UNITS if rounded >= unit[0]), (1, ""))
    return f"{rounded / size:g}{suffix}"
