balance:
  undersample:
    recipe: "finish: [balance: undersample]"
    target: species
  oversample:
    recipe: "columns: {age: [impute]}\nfinish: [balance: oversample]"
    target: species
    makes_rows: true
  smote:
    recipe: "finish: [balance: {method: smote, neighbors: 2, max_rows: 6, columns: [height, age]}]"
    target: species
    makes_rows: true

augment:
  noise:
    recipe: "columns:\n  height, age: [augment: 2, scale]"
    makes_rows: true
  images:
    recipe: "finish: [augment: {image: [3, 3], shift: 1, rotate: 20, flip: both, noise: 0.1, columns: px_*}]"
    makes_rows: true
