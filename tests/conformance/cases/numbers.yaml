impute_knn:
  using other columns:
    recipe: "columns: {age: [impute_knn: {neighbors: 3, using: [height, rating, member]}]}"
    counts: {filled: age IS NULL}
  a sample: "columns: {'age, rating, visits': [impute_knn: {max_rows: 20}, scale]}"
impute_iterative:
  using other columns:
    recipe: "columns: {age: [impute_iterative: {using: [height, rating, member]}]}"
    counts: {filled: age IS NULL}
    matrix: true
  together: {recipe: "columns: {'age, rating, seldom, steady': [impute_iterative: 3]}", matrix: true}
linear:
  both options: {recipe: "columns: {'change, age': [linear: {multiply: 1.8, add: 32}]}", inverts: [change, age]}
round:
  tenths:
    recipe: "columns: {rating: [round: 1]}"
    counts: {rounded: rating <> new_rating}
scale_rows:
  a norm and a centre:
    recipe: "columns: {px_*: [scale_rows], 'age, rating, change': [scale_rows: standard]}"
quantile:
  both curves:
    recipe: "columns: {'income, age': [quantile], visits: [quantile: {to: normal, knots: 9}]}"
    inverts: [income, age, visits]
bin:
  each method:
    recipe: |
      columns:
        visits, steady: [bin]
        age: [bin: {bins: 3, method: uniform, labels: [young, middle, old]}]
        income: [bin: {method: kmeans}]
        change: [bin: {edges: [-1, 1]}]
polynomial:
  cubes with gaps: "columns: {'change, age': [polynomial: 3]}"
autoencode:
  nothing squeezed out:
    recipe: "columns: {'height, weight': [autoencode: 2]}"
    inverts: [height, weight]
    invert_tolerance: 0.05
    matrix: true
    needs: [sklearn]
