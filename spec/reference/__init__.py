"""A slow decoder of .osq files, written from the specification to be read beside it.

Each module follows the page of the same name, and keeps its names. Start at `container.py`.
"""
