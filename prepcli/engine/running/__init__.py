"""Runs a plan on partitions: `apply`, `invert`, and the last pass of `fit`."""
