# For sample_data/customers.csv. The state applies to customers_next_month.csv.
target: churned
id: customer_id

prepare:
  - dedupe
  - derive:
      wrote_in: last_ticket IS NOT NULL

columns:
  age: [as_missing: 999, impute: {indicator: true}, scale]   # 999 means "not given".
  income: [impute: {method: median, by: plan}, log, scale]
  monthly_spend: [outliers: iqr, scale]
  support_calls: [log1p, scale]
  plan: [ordinal: [basic, standard, premium]]
  country: [rare: 20, one_hot]                               # NA is Namibia, not a missing value.
  channel: [one_hot]
  city: [target_encode]                                      # Too many categories for one_hot.
  autopay: [impute]                                          # true and false become 1 and 0.
  signed_up: [date_parts: [year, month], scale]

finish:
  - drop: last_ticket
