"""Benchmarks against other libraries at equal accuracy. Run `python -m benchmarks --help`.

A suite is a module whose `run_suite(options)` yields `report.Result` objects.
"""
