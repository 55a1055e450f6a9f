filter:
  before the split: "prepare: [filter: '`age` > 25']"
  in train: "finish: [filter: \"`colour` <> 'red'\", scale: {columns: height}]"
dedupe:
  in train: "finish: [dedupe: [colour, visits]]"
drop_missing:
  before the split: "prepare: [drop_missing: [age, colour]]"
