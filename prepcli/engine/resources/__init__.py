"""The means of a run: cores or a cluster, memory, and the disk beyond it."""
