# Forecast each of tomorrow's hours, from the rentals up to tonight. The Makefile beside it is the nightly job.
# For sample_data/rentals.csv, and hour.csv of the UCI Bike Sharing data set (Fanaee-T and Gama, 2013).
target: cnt
id: instant
time: at
horizon: 1d                      # A row may use only the counts that are at least a day old.

prepare:
  - drop: [casual, registered]   # They add up to the target, and are not known beforehand.
  - derive:
      at: dteday + hr * INTERVAL '1 hour'
  - lag: {columns: cnt, periods: [1d, 25h, 2d, 7d]}   # By the clock, as some hours have no row.
  - rolling: {columns: cnt, over: [1d, 7d], stats: [mean, max]}
  - rolling: {columns: cnt, over: 28d, by: [hr, workingday], as: usual}   # This hour, on days of this kind.
  - drop: [dteday, yr, mnth, season]   # Recent counts tell the trend and the season.
