category:
  text and numbers:
    recipe: "columns: {'colour, visits': [category]}"
    counts: {unseen: (colour IS NOT NULL AND new_colour IS NULL) OR new_visits IS NULL}
tokenize:
  short with few words:
    recipe: "columns: {remark: [tokenize: {length: 3, max_tokens: 8}]}"
    counts:
      gaps as zeros: remark IS NULL
      replaced: new_remark_0 = 1 OR new_remark_1 = 1 OR new_remark_2 = 1
image:
  scaled and augmented:
    recipe: |
      columns: {town: [image: {root: photos, size: [1, 2]}, scale: {shared: true}]}
      finish: [augment: {image: [1, 2, 3], flip: true}]
    setup: tests.steps.test_image.write_towns
    makes_rows: true
    needs: [PIL]
