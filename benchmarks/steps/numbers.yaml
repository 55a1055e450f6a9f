impute: {recipe: "columns: {x*: [impute: median]}", columns: [x*]}
impute by: {recipe: "columns: {x*: [impute: {method: median, by: customer}]}", columns: [x0, x1, x2, customer]}
as_missing: {recipe: "columns: {x*: [as_missing: [0, -200]]}", columns: [x*]}
impute_knn: {recipe: "columns: {x*: [scale, impute_knn]}", columns: [x*], rows: 10000}
impute_iterative: {recipe: "columns: {x*: [scale, impute_iterative]}", columns: [x*], rows: 100000}
outliers: {recipe: "columns: {x*: [outliers]}", columns: [x*]}
outliers by: {recipe: "columns: {x*: [outliers: {by: customer}]}", columns: [x0, x1, x2, customer]}
clip: {recipe: "columns: {x*: [clip: {min: 0, max: 10}]}", columns: [x*]}
scale: {recipe: "columns: {x*: [scale]}", columns: [x*]}
scale by: {recipe: "columns: {x*: [scale: {by: customer}]}", columns: [x0, x1, x2, customer]}
scale_rows: {recipe: "columns: {n*: [scale_rows]}", columns: [n*]}
quantile: {recipe: "columns: {x*: [quantile]}", columns: [x*]}
log: {recipe: "columns: {n*: [log]}", columns: [n*]}
log1p: {recipe: "columns: {n*: [log1p]}", columns: [n*]}
sqrt: {recipe: "columns: {n*: [sqrt]}", columns: [n*]}
linear: {recipe: "columns: {x*: [linear: {multiply: 1.8, add: 32}]}", columns: [x*]}
round: {recipe: "columns: {x*: [round: 1]}", columns: [x*]}
polynomial: {recipe: "columns: {n*: [polynomial]}", columns: [n0, n1, n2, n3, n4]}
power: {recipe: "columns: {x*: [power]}", columns: [x0, x1, x2]}
bin: {recipe: "columns: {n*: [bin]}", columns: [n*]}
bin tree: {recipe: "target: y\ncolumns: {n*: [bin: {method: tree}]}", columns: [n0, n1, n2]}
spline: {recipe: "columns: {n0: [spline]}", columns: [n0]}
