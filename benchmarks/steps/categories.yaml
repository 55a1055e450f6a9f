impute mode by: {recipe: "columns: {coupon: [impute: {by: customer}]}", columns: [coupon, customer]}
rare: {recipe: "columns: {city: [rare: {top: 50}]}", columns: [city]}
replace: {recipe: "columns: {plan: [replace: {p0: free, p1: free}]}", columns: [plan]}
one_hot: {recipe: "columns: {plan: [one_hot]}", columns: [plan]}
ordinal: {recipe: "columns: {plan: [ordinal: [p0, p1, p2, p3]]}", columns: [plan]}
label: {recipe: "columns: {city: [label]}", columns: [city]}
category: {recipe: "columns: {city: [category]}", columns: [city]}
frequency: {recipe: "columns: {city: [frequency]}", columns: [city]}
hash: {recipe: "columns: {city: [hash: 32]}", columns: [city]}
target_encode: {recipe: "target: y\ncolumns: {city: [target_encode]}", columns: [city]}
woe: {recipe: "target: y\ncolumns: {city: [woe: {cross_fit: false}]}", columns: [city]}
multi_hot: {recipe: "columns: {tags: [multi_hot: ';']}", columns: [tags]}
similarity: {recipe: "columns: {city: [similarity]}", columns: [city]}
fix_typos: {recipe: "columns: {city: [fix_typos]}", columns: [city]}
