# For hour.csv of the UCI Bike Sharing data set (Fanaee-T and Gama, 2013): hourly rentals in Washington, D.C.
# The state applies to later hours, with or without the counts.
target: cnt
id: instant
time: at                       # Train gets the earliest rows, and test the latest.

split: {validation: 0.15, test: 0.15, gap: 1d}

prepare:
  - drop: [casual, registered] # They add up to the target, and are not known beforehand.
  - derive:
      at: dteday + hr * INTERVAL '1 hour'
  - drop: [dteday, yr, mnth, hr, weekday]   # `at` contains all of these.

columns:
  cnt: [log1p]                 # `prepcli invert --as prediction=cnt` gives counts again.
  at:                          # This makes new features, and keeps the time column.
    - date_parts: [hour, weekday, day_of_year]
    - cyclical                 # 23:00 is next to midnight, and December next to January.
  season, weathersit: [one_hot]
  temp, atemp, hum, windspeed: [scale]

finish:
  - elapsed: {since: '2011-01-01', unit: weeks, columns: at, as: trend}   # Demand grew over time.
  - scale: {columns: trend}
