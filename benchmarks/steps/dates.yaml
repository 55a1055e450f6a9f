date_parts: {recipe: "columns: {when: [date_parts]}", columns: [when]}
cyclical: {recipe: "columns: {n0: [cyclical: 24]}", columns: [n0]}
elapsed: {recipe: "columns: {when: [elapsed: '2020-01-01']}", columns: [when]}
holidays: {recipe: "columns: {when: [holidays: US]}", columns: [when]}
lag: {recipe: "time: when\nprepare: [lag: {columns: n0, periods: [1, 7], by: city}]", columns: [when, city, n0]}
lag by: {recipe: "time: when\nprepare: [lag: {columns: n0, periods: [1, 2], by: customer}]", columns: [when, customer, n0]}
rolling: {recipe: "time: when\nprepare: [rolling: {columns: n0, over: [7d], stats: [mean, max], by: city}]", columns: [when, city, n0]}
rolling by: {recipe: "time: when\nprepare: [rolling: {columns: n0, over: [365d], stats: [mean, max], by: customer}]", columns: [when, customer, n0]}
fill_forward: {recipe: "time: when\nprepare: [fill_forward: {columns: [x0, x1], by: city}]", columns: [when, city, x0, x1]}
