scale:
  each method:
    recipe: |
      columns:
        height, steady: [scale]
        age: [scale: {method: minmax, range: [-1, 1]}]
        income: [scale: robust]
        change: [scale: maxabs]
    inverts: [height, steady, age, income, change]
  by level:
    recipe: "columns: {height: [scale: {by: town}], rating: [scale: {method: robust, by: colour}]}"
    inverts: [height, rating]
  shared:
    recipe: "finish: [scale: {columns: px_*, shared: true}]"
    inverts: [px_0, px_8]
log:
  bases:
    recipe: "columns: {income: [log], visits: [log: {base: 3, offset: 1}]}"
    inverts: [income, visits]
log1p:
  zeros and gaps: {recipe: "columns: {'visits, age': [log1p]}", inverts: [visits, age]}
sqrt:
  zeros and gaps: {recipe: "columns: {'visits, age': [sqrt]}", inverts: [visits, age]}
power:
  both methods:
    recipe: "columns: {'change, rating': [power], income: [power: box-cox]}"
    inverts: [change, rating, income]
    tolerance: 1.0e-5
pca:
  every component:
    recipe: "finish: [pca: {columns: [height, weight, change], whiten: true}]"
    inverts: [height, weight, change]
    matrix: true
  a share: {recipe: "columns: {px_*: [scale, pca: 0.8]}", matrix: true}
