"""Each suite has `run(settings)`, which gives a report, and the default number of `RUNS`."""
