# For sample_data/coupons.csv. Will a coupon be redeemed? Run store.yaml first.
target: redeemed
id: [coupon_id, shopper]
time: sent_on

prepare:
  - join: {file: out/shopper_features.parquet, key: shopper, as_of: day, within: 45d}

columns:
  $number: [impute, scale]
