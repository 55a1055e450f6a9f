cast:
  number: "columns: {member: [cast: number]}"
  integer: "columns: {age: [cast: integer]}"
  text: "columns: {rating: [cast: text], joined: [cast: {to: text, format: '%d %B %Y'}]}"
  date: "columns: {joined: [cast: {to: date, format: '%d.%m.%Y'}]}"
  flag: "columns: {member: [cast: flag]}"

require:
  blanks:
    recipe: "columns: {visits: [require: {min: 1, max: 3, otherwise: missing}]}"
    counts: {blanked: visits < 1 OR visits > 3}
  levels:
    recipe: "columns: {colour: [require: {levels: [red, green], otherwise: missing}]}"
    counts: {blanked: "colour IN ('blue', 'mauve')"}
  on a dropped column: "columns: {grade: [require: {pattern: '[a-z]+', present: true}, drop]}"

cyclical:
  a given period:
    recipe: "columns: {age: [cyclical: 100]}"
    inverts: [age]
  date parts: "columns: {joined: [date_parts: [month, hour], cyclical]}"

elapsed:
  since a date: "columns: {joined: [elapsed: {since: '2020-01-01', unit: hours}]}"
  since a column:
    recipe: "columns: {joined: [elapsed: clock]}"
    time: true

holidays:
  a subdivision: "columns: {joined: [holidays: DE-BY]}"

join:
  one key:
    recipe: "prepare: [join: {file: places.csv, key: town}]\ncolumns: {people: [impute, scale]}"
    files: {places.csv: "town,people,code\nAmsterdam,9,NL\nBergen,3,NO\nCoimbra,1,PT\n"}
    counts: {not matched: "town NOT IN ('Amsterdam', 'Bergen', 'Coimbra')"}
  as of:
    recipe: "prepare: [join: {file: rates.csv, key: [grade, member], as_of: since}]"
    time: true
    files:
      rates.csv: "grade,member,since,rate\nlow,true,2021-01-10,1.5\nlow,true,2021-02-01,2.5\nmid,false,2020-01-01,7.5\n"
    counts: {not matched: new_rate IS NULL}
