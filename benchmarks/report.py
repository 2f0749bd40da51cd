"""Case selection, and results as Markdown rows and as a chart."""

import os
import platform
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from importlib.metadata import version
from statistics import geometric_mean, median

import numpy as np
import scipy.linalg  # noqa: F401 (loads SciPy's BLAS, for threadpool_info)
from threadpoolctl import threadpool_info

COLUMNS = ["Case", "Time", "Peer", "Peer time", "Ratio", "Quartiles", "Rounds", "Error", "Note"]
HEADER = f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}"


@dataclass
class Result:
    """One table row. `times` and `peer_times` hold one sample in seconds per round."""

    name: str
    times: list[float]
    peer_times: list[float] = field(default_factory=list)
    peer: str = ""
    error: float | None = None
    note: str = ""


def select_cases(names, patterns):
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def compute_ratio_quartiles(times, peer_times):
    """Return the lower quartile, median and upper quartile of the per-round speedup."""
    return np.quantile(np.divide(peer_times, times), [0.25, 0.5, 0.75])


def compute_median_ratios(results):
    return {
        result.name: compute_ratio_quartiles(result.times, result.peer_times)[1]
        for result in results
        if result.peer_times
    }


def describe_machine():
    packages = [f"{name} {version(name)}" for name in ("scikit-learn", "numpy", "scipy", "numba")]
    blas_libraries = {
        f"{info['internal_api']} {info['version']}, kernel {info.get('architecture', 'unknown')}, "
        f"threads {info['num_threads']}"
        for info in threadpool_info()
        if info["user_api"] == "blas"
    }
    return (
        f"{os.process_cpu_count()} cores, {platform.machine()}; "
        f"Python {platform.python_version()}, {', '.join(packages)}\n"
        f"BLAS: {'; '.join(sorted(blas_libraries)) or 'not detected'}"
    )


def format_duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def format_row(result):
    cells = [result.name, format_duration(median(result.times)), result.peer, "", "", ""]
    if result.peer_times:
        lower, ratio, upper = compute_ratio_quartiles(result.times, result.peer_times)
        spread = f"{lower:.2f} to {upper:.2f}" if len(result.times) > 1 else ""
        cells[3:] = format_duration(median(result.peer_times)), f"{ratio:.2f}x", spread
    error = "" if result.error is None else f"{result.error:.0e}"
    return f"| {' | '.join([*cells, str(len(result.times)), error, result.note])} |"


def format_summary(results):
    if not (ratios := compute_median_ratios(results)):
        return "No case has a ratio." if results else "No case matches --cases."
    slowest = min(ratios, key=ratios.get)
    return (
        f"Geometric mean of {len(ratios)} ratios: {geometric_mean(ratios.values()):.2f}x. "
        f"Lowest: {ratios[slowest]:.2f}x ({slowest})."
    )


def save_chart(results, path):
    from matplotlib.figure import Figure

    results = [result for result in reversed(results) if result.peer_times]
    labels = [f"{result.name} ({result.peer})" for result in results]
    lower, ratios, upper = np.transpose(
        [compute_ratio_quartiles(result.times, result.peer_times) for result in results]
    )
    figure = Figure(figsize=(7.5, 5), layout="constrained")
    axes = figure.subplots()
    axes.barh(labels, ratios - 1, left=1, xerr=[ratios - lower, upper - ratios])
    axes.secondary_yaxis("right").set_ticks(range(len(ratios)), [f"{r:.2f}" for r in ratios])
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5", "1", "2", "4", "8", "16"])
    axes.minorticks_off()
    axes.set_xlabel("Speedup over the fastest peer (median and quartiles)")
    figure.savefig(path, dpi=100)
