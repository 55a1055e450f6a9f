# For Kaggle's Titanic competition file, train.csv. The state applies to its test.csv.
target: Survived
id: PassengerId

split: {validation: 0.15, test: 0.15, seed: 42}

prepare:
  - dedupe
  - derive:
      Family: SibSp + Parch + 1

columns:
  Age:
    - impute: {method: median, indicator: true}   # A fifth are missing, which is informative too.
    - scale: standard
  Fare: [impute: median, power: yeo-johnson, scale: standard]
  Name:
    - extract: {pattern: ' ([A-Za-z]+)\.', as: Title}
    - rare: 10
    - one_hot
  Sex, Pclass, Embarked: [impute: mode, one_hot]
  Ticket: [target_encode]   # Out of fold: with 681 categories, a plain mean would leak the target.

finish:
  - drop: [Name, Cabin]
  - drop_correlated: {above: 0.95, columns: $number}
