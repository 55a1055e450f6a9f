impute:
  each type:
    recipe: "columns: {'age, colour, member, joined': [impute: {indicator: true}]}"
  mean by level:
    recipe: "columns: {rating: [impute: {method: mean, by: town}]}"
    counts: {filled: rating IS NULL}
  mode by level:
    recipe: "columns: {colour: [impute: {method: mode, by: grade}], age: [impute: {value: 0}]}"
as_missing:
  a number:
    recipe: "columns: {visits: [as_missing: 0]}"
    counts: {blanked: visits = 0}
