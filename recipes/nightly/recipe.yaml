# For the orders that sample.py makes. Will an order be sent back? The Makefile beside it is the nightly job.
target: returned
id: order_id
time: ordered_at

read:
  timezone: Europe/Berlin        # The offset changes in summer, and the hour must stay the local one.

split: {validation: 0, test: 0.2}

expect:
  rows: {min: 100}               # An empty or truncated day.
  unique: [order_id]             # A doubled file.
  newest: {ordered_at: 1d}       # A file that was not replaced.
  missing: {amount: 1%}
  unmatched: 1%                  # Shops that the side table lacks.
  unseen: 5%                     # A new channel may reach this share before it needs a refit.

prepare:
  - join: {file: data/shops.csv, key: shop, take: [floor_area]}
  - drop: shop

columns:                         # `items` passes through, as integers.
  ordered_at: [date_parts: [hour]]
  amount: [impute, log, scale]
  floor_area: [impute, scale]
  channel: [one_hot]
