# For sample_data/orders.csv. Will an order be sent back? Run store.yaml first.
target: returned
id: [order_id, shopper]
time: ordered_at

prepare:
  - join:
      file: out/shopper_features.parquet
      key: shopper
      as_of: day                 # The shopper's latest row before the order,
      within: 45d                # unless it is stale.
      take: [orders_amount_mean_90d]
  - derive:
      times_usual: amount / orders_amount_mean_90d

columns:
  $number: [impute, log, scale]
