outliers:
  iqr clip:
    recipe: "columns: {income: [outliers], rating: [outliers]}"
    counts: {clipped: income <> new_income}
  zscore flag:
    recipe: "columns: {income: [outliers: {method: zscore, action: flag}]}"
    counts: {flagged: new_income_outlier = 1}
  mad blank by level:
    recipe: "columns: {income: [outliers: {method: mad, action: missing, by: colour}]}"
    counts: {blanked: new_income IS NULL}
  percentile drop: "columns: {'income, age': [outliers: {method: percentile, action: drop}, scale]}"
clip:
  both ends:
    recipe: "columns: {change: [clip: {min: -1, max: 1}]}"
    counts: {clipped: abs(change) > 1}
