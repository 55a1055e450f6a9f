# For sample_data/freezers.csv. Flags a run of readings that are each ordinary, but too warm or cold together.
id: freezer
time: read_at

prepare:
  - rolling: {columns: celsius, over: 12h, stats: [mean, count], by: freezer}
  - derive:                      # The mean of a few readings varies more, and would raise false alarms.
      level: CASE WHEN celsius_count_12h >= 9 THEN celsius_mean_12h END
  - drop: celsius_*_12h

columns:                         # Each freezer gets its own bounds, from train.
  celsius, level: [outliers: {method: zscore, factor: 4, action: flag, by: freezer}]
