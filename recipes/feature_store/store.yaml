# Writes each shopper's features on the first of each month, for the recipes beside it to join. In this folder:
#   prepcli clean store.yaml ../../sample_data/shopper_months.csv -o out/shopper_features.parquet
# No step here learns from the data, so the table suits any split.
id: shopper
time: day

prepare:
  - drop: ordered                # It is not known until the month is over.
  - aggregate:
      file: ../../sample_data/orders.csv
      key: shopper
      as_of: ordered_at
      over: 90d
      take: {amount: [sum, mean]}
