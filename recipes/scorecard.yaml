# A scorecard for sample_data/customers.csv: every feature is a weight of evidence, for logistic regression.
target: churned
id: customer_id

prepare:
  - dedupe
  - drop: [signed_up, plan, city, last_ticket]

columns:
  age: [bin: {method: tree, monotonic: auto, special: [999]}]   # 999 means unknown, and gets its own bin.
  income, monthly_spend, support_calls: [bin: {method: tree, monotonic: auto}]
  country: [rare: 70]   # A weight from a few rows would be noise.

finish:
  - woe: {cross_fit: false, columns: '*'}   # One weight for each bin, in train too.
  - select: {method: iv, min: 0.02}
