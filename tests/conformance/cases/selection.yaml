drop_constant:
  every kind:
    recipe: "finish: [drop_constant: {variance: 0.5, columns: [steady, height, seldom, member, colour, joined]}]"
drop_sparse:
  every kind:
    recipe: "finish: [drop_sparse: {missing: 0.15, columns: [seldom, rating, height, member, colour, joined]}]"
drop_correlated:
  gaps and flags:
    recipe: "finish: [drop_correlated: {above: 0.9, columns: [weight, height, age, rating, steady, member]}]"
  in a chain: "columns: {'height, weight, change': [drop_correlated: 0.9, scale]}"
