drop_constant:
  every kind:
    recipe: "finish: [drop_constant: {variance: 0.5, columns: [steady, height, seldom, member, colour, joined]}]"
  nearly constant:
    recipe: "finish: [drop_constant: {share: 0.5, columns: [steady, height, seldom, member, colour, joined]}]"
drop_sparse:
  every kind:
    recipe: "finish: [drop_sparse: {missing: 0.15, columns: [seldom, rating, height, member, colour, joined]}]"
drop_correlated:
  gaps and flags:
    recipe: "finish: [drop_correlated: {above: 0.9, columns: [weight, height, age, rating, steady, member]}]"
  in a chain: "columns: {'height, weight, change': [drop_correlated: 0.9, scale]}"
select:
  correlation with a number:
    recipe: "finish: [select: {top: 2, columns: [change, height, weight, age, steady, member]}]"
    target: price
  f score of three classes:
    recipe: "finish: [select: {method: f_score, top: 2, columns: [change, height, age, steady]}]"
    target: species
  mutual information: "columns: {'change, height, age, visits': [select: {method: mutual_info, top: 2}, scale]}"
  importance:
    recipe: "finish: [select: {method: importance, top: 1, columns: [height, age]}]"
    target: price
    needs: [sklearn]
linear_score:
  a number target:
    recipe: "finish: [linear_score: {columns: [height, weight, change, steady, member]}]"
    target: price
  two classes: "finish: [linear_score: {terms: 3, columns: [height, age, colour, member]}]"
