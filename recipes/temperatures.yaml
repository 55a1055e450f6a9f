# For NASA GISS's table of global temperature anomalies: a row for each year, and a column for each month.
#   prepcli clean recipes/temperatures.yaml GLB.Ts+dSST.csv -o temperatures.csv
read:
  clean_names: true
  unpivot:
    columns: [jan, feb, mar, apr, may, jun, jul, aug, sep, oct, nov, dec]
    names_to: month
    values_to: anomaly
  missing: {anomaly: ['*****']}   # The months that are yet to come.

prepare:
  - keep: [year, month, anomaly]   # The others are means of seasons and years.
  - drop_missing: anomaly
  - replace:
      month: {jan: 1, feb: 2, mar: 3, apr: 4, may: 5, jun: 6,
              jul: 7, aug: 8, sep: 9, oct: 10, nov: 11, dec: 12}
  - cast: {to: integer, columns: month}
  - derive: {anomaly: anomaly / 100}   # The table has hundredths of a degree Celsius.
