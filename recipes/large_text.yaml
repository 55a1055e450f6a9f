# A text model with a large vocabulary, which stays sparse. Fit it with --format npz.
# It runs on sample_data/customers.csv; for your own table, change the three column names.
target: churned
id: customer_id

split: {test: 0.2, seed: 42}

write: {float: 32}   # Half the bytes for the values.

prepare:
  - dedupe
  - keep: [last_ticket]

columns:
  last_ticket:
    - clean_text   # Removes links, HTML and punctuation.
    - ngrams: {max_features: 200000, range: [1, 2], min_count: 2, weight: tfidf}
