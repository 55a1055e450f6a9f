"""The benchmark's jobs in other tools, each run as a process of its own.

Each peer gets its fastest ordinary reader and Snappy. None stratifies, checks cells or counts changes, and
only scikit-learn cross-fits the target encoding, so they do less work than prepcli.
"""

CATEGORIES = ["c0", "c1", "c2", "c3"]


def numbers(names):
    return [name for name in names if name.startswith("x")]
