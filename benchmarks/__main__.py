"""Run benchmark suites, and print a Markdown table for each."""

import argparse
import os
from importlib import import_module
from pathlib import Path

DEFAULT_SUITES = [
    "fit",
    "sweep",
    "calls",
    "interfaces",
    "tuning",
    "sgd",
    "classifier",
    "layers",
    "streams",
    "inference",
    "cluster",
    "startup",
    "memory",
]
# These override the kernels and block sizes that OpenBLAS selects for the processor.
BLAS_OVERRIDES = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]
THREAD_VARIABLES = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")]


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add(
        "suites",
        nargs="*",
        choices=[*DEFAULT_SUITES, "regression", "constants"],
        help="default: all",
    )
    add("--cases", nargs="+", default=["*"], metavar="GLOB", help="patterns of case names")
    add("--peers", nargs="+", metavar="NAME", help="peers of fit and sweep")
    add("--threads", type=int, metavar="N", help="thread limit of every contender")
    add("--baseline", type=Path, metavar="CHECKOUT", help="the other checkout, for regression")
    add("--budget", type=float, default=1.0, metavar="SECONDS", help="minimum time per case")
    add("--chart", metavar="FILE", help="output file for a bar chart of fit")
    options = parser.parse_args()
    options.suites = options.suites or DEFAULT_SUITES + ["regression"] * bool(options.baseline)
    if options.threads is not None and options.threads < 1:
        parser.error(f"--threads must be at least 1, got {options.threads}")
    if "regression" in options.suites and not (
        options.baseline and (options.baseline / "sklearn_sgdridge").is_dir()
    ):
        parser.error("regression requires --baseline, a directory that contains sklearn_sgdridge/")
    return options


def main():
    options = parse_options()
    for name in BLAS_OVERRIDES:
        os.environ.pop(name, None)
    if options.threads:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(options.threads)))
    from . import report  # imports NumPy, which reads the environment once

    print(report.describe_machine())
    for suite in options.suites:
        module, results = import_module(f"{__package__}.{suite}"), []
        print(f"\n{module.__doc__.splitlines()[0]}\n\n{report.HEADER}")
        for result in module.run_suite(options):
            print(report.format_row(result), flush=True)
            results.append(result)
        print(f"\n{report.format_summary(results)}")
        if suite == "fit" and options.chart:
            report.save_chart(results, options.chart)


if __name__ == "__main__":
    main()
