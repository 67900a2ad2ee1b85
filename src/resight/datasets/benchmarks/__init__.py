"""Benchmark layouts as their authors ship them. docs/data.md shows each.

A reader takes a directory and the names in it. It returns one dataset per protocol, the default
first, or an empty list if the layout is not its own.
"""
