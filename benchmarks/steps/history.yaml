# `pandas` names a function of rivals/pandas_steps.py, which is the peer where scikit-learn has none.
- {step: holidays, recipe: "columns: {when: [holidays: US]}", columns: [when], sklearn: null, pandas: holidays}
- {step: lag, recipe: "time: when\nprepare: [lag: {columns: n0, periods: [1, 7], by: city}]", columns: [when, city, n0], sklearn: null, pandas: lag}
- {step: rolling, recipe: "time: when\nprepare: [rolling: {columns: n0, over: [7d], stats: [mean, max], by: city}]", columns: [when, city, n0], sklearn: null, pandas: rolling}
- {step: fill_forward, recipe: "time: when\nprepare: [fill_forward: {columns: [x0, x1], by: city}]", columns: [when, city, x0, x1], sklearn: null, pandas: fill_forward}
- {step: aggregate, recipe: "prepare: [aggregate: {file: orders.parquet, key: city, take: {amount: [sum, max]}}]", columns: [city], sklearn: null, pandas: aggregate}
