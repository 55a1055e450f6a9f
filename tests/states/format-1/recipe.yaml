target: churned
id: customer_id
split: {test: 0.2, seed: 1}

prepare:
  - dedupe
  - drop_missing: plan
  - filter: monthly_spend > 0
  - rename: {support_calls: calls}
  - derive:
      wrote_in: last_ticket IS NOT NULL
      yearly: 12 * monthly_spend

columns:
  age: [as_missing: 999, impute: {indicator: true}, clip: {min: 20, max: 75}, power, scale]
  income: [impute: {method: median, by: plan}, outliers: {method: mad, action: flag}, log: 10, scale: robust]
  monthly_spend: [outliers: iqr, power: box-cox, scale: {method: minmax, by: plan}]
  yearly: [outliers: {method: percentile, action: drop}, sqrt]
  calls: [log1p]
  plan: [ordinal: [basic, standard, premium]]
  country: [rare: {top: 4}, one_hot: first]
  channel: [replace: {social: search}, impute, label]
  city: [rare: 25, target_encode]
  autopay: [impute]
  signed_up: [impute, date_parts: [year, month, weekend]]
  last_ticket: [extract: {pattern: '^(\w+)', as: topic}]

finish:
  - pca: {columns: [age, income, calls], components: 2, whiten: true}
  - drop: last_ticket
  - keep: $all, -signed_up_month
