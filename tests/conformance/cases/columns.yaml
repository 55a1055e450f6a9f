date_parts:
  every part: |
    columns:
      joined: [date_parts: [year, month, day, weekday, quarter, week, day_of_year, hour, minute, weekend]]
extract:
  named groups:
    recipe: "columns: {serial: [extract: '(?P<prefix>[A-Z]+)-(?P<digits>\\d+)']}"
    counts: {not matched: serial LIKE 'x%'}
derive:
  each type: |
    prepare:
      - derive:
          bmi: 1e4 * `weight` / (`height` * `height`)
          loud: upper(`colour`)
          old: "`age` > 50"
          since: year(`joined`)
drop:
  a column: "finish: [drop: [height, colour]]"
keep:
  a column: {recipe: "finish: [keep: [height, memo]]", columns: [colour]}
rename:
  a column: "prepare: [rename: {height: tallness}]"
