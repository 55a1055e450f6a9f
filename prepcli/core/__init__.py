"""What every other layer builds on: the step contract, statistics, values and errors."""
