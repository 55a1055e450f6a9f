lag:
  periods:
    recipe: "prepare: [lag: {columns: [height, colour], periods: [2d, 3d], by: grade}]"
    time: true

rolling:
  spans and rows:
    recipe: |
      prepare:
        - rolling:
            columns: rating
            over: [9d, 3]
            stats: [count, sum, mean, min, max, std, first, last, distinct]
            by: grade
    time: true

fill_forward:
  numbers and text:
    recipe: "prepare: [fill_forward: {columns: [rating, colour], by: grade, within: 9d}]"
    time: true

aggregate:
  as of:
    recipe: |
      prepare:
        - aggregate:
            file: orders.csv
            key: grade
            as_of: placed
            over: [20d, all]
            where: amount > 0
            take: {amount: [sum, max, last]}
    time: true
    files:
      orders.csv: |
        grade,placed,amount
        low,2021-01-03,0.1
        low,2021-01-12,0.2
        low,2021-01-12,0.7
        low,2021-02-20,1e15
        mid,2021-01-08,2.5
        mid,2021-01-09,-1
        mid,2021-02-10,4
        high,2021-01-15,8.25
        high,2021-02-25,3
