# For sample_data/shopper_months.csv. Will a shopper order this month? The features are the recency, frequency
# and amount of their orders before its first day.
# To apply with newer orders: prepcli apply STATE shoppers.csv --table orders=FILE
target: ordered
id: shopper
time: day

prepare:
  - aggregate:
      file: ../sample_data/orders.csv
      key: shopper
      as_of: ordered_at          # Only the orders before `day`.
      over: [90d, all]
      take: {amount: [sum, mean]}
  - aggregate:
      file: ../sample_data/orders.csv
      as: returns
      key: shopper
      as_of: ordered_at
      where: returned = 1
      delay: 14d                 # An order can be sent back for two weeks.
      recency: false

columns:
  $number: [impute, log1p, scale]   # With no orders, there is no mean and no last order.
