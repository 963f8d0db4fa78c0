"""Random tensor programs, run in several ways that must agree. From `tests/python`:

python -m random_programs 0 100000    # Compares these seeds, and prints each failure, shrunk.
python -m random_programs 7 --show    # Prints one program as a script.

Only `generate` imports Rushlight, so the rest also runs on PyTorch.
"""
