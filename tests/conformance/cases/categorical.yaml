rare:
  by count:
    recipe: "columns: {town: [rare: 4]}"
    counts: {pooled: new_town = 'other'}
  top and share: "columns: {colour: [rare: {top: 2}], visits: [rare: {min_share: 0.1}]}"
replace:
  levels:
    recipe: "columns: {colour: [replace: {red: pink, blue: null}]}"
    counts: {replaced: "colour IN ('red', 'blue')"}
one_hot:
  gaps and unseen:
    recipe: "columns: {colour: [one_hot]}"
    counts: {unseen: colour = 'mauve'}
    inverts: [colour]
  dropping:
    recipe: "columns: {'grade, visits': [one_hot: first], churned: [one_hot: binary]}"
    inverts: [grade, visits, churned]
ordinal:
  declared:
    recipe: "columns: {grade: [ordinal: [low, mid, high]], colour: [ordinal: {levels: [red, blue], unseen: missing}]}"
    counts: {unseen: "colour IN ('green', 'mauve')"}
    inverts: [grade]
label:
  features and target:
    recipe: "columns: {'town, churned': [label]}"
    counts: {unseen: new_town = -1}
    inverts: [town, churned]
target_encode:
  two classes:
    recipe: "columns: {colour: [target_encode]}"
    counts: {unseen: colour = 'mauve'}
  three classes: {recipe: "columns: {town: [target_encode: {smoothing: 2, folds: 3}]}", target: species}
  a number: {recipe: "columns: {town: [target_encode]}", target: price}
  in time and then scaled:
    recipe: "columns: {town: [target_encode, scale]}"
    target: price
    time: true
    sees_own_target: true
