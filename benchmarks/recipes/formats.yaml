target: y
id: id
split: random
columns:
  x*: [impute: mean, scale: standard]
  c*: [one_hot]
