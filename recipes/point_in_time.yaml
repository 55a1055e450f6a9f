# For sample_data/loans.csv. Each loan gets its borrower's credit score as it was known at the time.
# To apply with newer scores: prepcli apply STATE new_loans.csv --table credit_scores=FILE
target: late
id: [loan_id, borrower]
time: applied_on

prepare:
  - join:
      file: ../sample_data/credit_scores.csv   # Relative to this recipe.
      key: borrower
      as_of: scored_on                         # The last score dated before `applied_on`.
      take: [score, scored_on]

columns:
  amount: [require: {min: 1, present: true}, log, scale]
  score: [impute: {indicator: true}, scale]    # Some borrowers had no score yet.
  scored_on: [elapsed: applied_on, impute, scale]   # The score's age in days, as a negative number.
