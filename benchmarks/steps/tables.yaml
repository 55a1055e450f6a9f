drop_constant: {recipe: "columns: {x*: [drop_constant]}", columns: [x*]}
drop_sparse: {recipe: "columns: {x*: [drop_sparse]}", columns: [x*]}
drop_correlated: {recipe: "columns: {x*: [drop_correlated]}", columns: [x*]}
drop_correlated wide: {recipe: "finish: [drop_correlated]", columns: [x*], table: sensors, rows: 50000}
select: {recipe: "target: y\nfinish: [select: {method: f_score, top: 5}]", columns: [n*]}
select wide: {recipe: "target: y\nfinish: [select: {top: 20}]", columns: [x*], table: sensors, rows: 50000}
select iv: {recipe: "target: y\nfinish: [select: {method: iv, top: 5}]", columns: [n*]}
pca: {recipe: "columns: {n*: [pca: 3]}", columns: [n*]}
linear_score: {recipe: "target: y\nfinish: [linear_score]", columns: [n*]}
autoencode: {recipe: "columns: {n*: [autoencode: 3]}", columns: [n*], rows: 10000}
derive: {recipe: "prepare: [derive: {ratio: (n0 + n1) / n2}]", columns: [n0, n1, n2]}
drop: {recipe: "finish: [drop: [n0]]", columns: [n*]}
keep: {recipe: "finish: [keep: [n0, n1, n2, n3, n4]]", columns: [n*]}
rename: {recipe: "prepare: [rename: {n0: first}]", columns: [n*]}
cast: {recipe: "columns: {amount: [cast: number], day: [cast: date]}", columns: [amount, day]}
require: {recipe: "columns: {n0: [require: {min: 0, present: true}], plan: [require: {levels: [p0, p1, p2, p3]}]}", columns: [n0, plan]}
join: {recipe: "prepare: [join: {file: customers.parquet, key: customer}]", columns: [customer]}
aggregate: {recipe: "prepare: [aggregate: {file: orders.parquet, key: customer, take: {amount: [sum, max]}}]", columns: [customer]}
filter: {recipe: "prepare: [filter: n0 > n1 AND plan <> 'p0']", columns: [n0, n1, plan]}
dedupe: {recipe: "prepare: [dedupe]", columns: [n0, city, plan]}
drop_missing: {recipe: "prepare: [drop_missing: [x0, x1]]", columns: [x*]}
balance: {recipe: "target: y\nfinish: [balance]", columns: [n*]}
balance smote: {recipe: "target: y\nfinish: [balance: smote]", columns: [n*], rows: 30000}
augment: {recipe: "finish: [augment: {copies: 1, noise: 0.1}]", columns: [n*]}
