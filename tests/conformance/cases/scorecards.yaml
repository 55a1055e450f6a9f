bin:
  special values:
    recipe: |
      columns:
        visits: [bin: {bins: 2, special: [0, 9]}]
        age: [bin: {edges: [40], labels: [young, old], special: 999}]
  a monotonic tree:
    recipe: "columns: {'height, age, steady': [bin: {method: tree, monotonic: auto}], visits: [bin: {method: tree, special: 0}]}"
    sees_own_target: true
  a tree of three classes:
    recipe: "columns: {income: [bin: {method: tree, bins: 3, min_share: 0.2}]}"
    target: species
    sees_own_target: true
  a tree of a number:
    recipe: "columns: {weight: [bin: {method: tree, monotonic: increasing}]}"
    target: price
    sees_own_target: true
woe:
  out of fold:
    recipe: "columns: {colour: [woe: {folds: 3}]}"
    counts: {unseen: colour = 'mauve', filled: colour IS NULL}
  a scorecard:
    recipe: "columns: {age: [bin: {method: tree, monotonic: auto}, woe: {cross_fit: false}]}"
    counts: {filled: age IS NULL}
    sees_own_target: true
spline:
  open and periodic:
    recipe: |
      columns:
        age, steady: [spline]
        change: [spline: {knots: 3, degree: 1, periodic: true, period: 4}]
        joined: [date_parts: [month], spline: {periodic: true}]
power:
  a given lambda:
    recipe: "columns: {change: [power: {lambda: 0.15}], income: [power: {method: box-cox, lambda: 0}]}"
    inverts: [change, income]
select:
  information value: "finish: [select: {method: iv, top: 2, columns: [change, height, age, steady, member]}]"
