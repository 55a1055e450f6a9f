# For the Greater London Authority's reports of payments of £250 or more.
#   prepcli clean recipes/payments.yaml report.csv -o payments.csv --rejects credits.csv
read:
  rename: {Expenditure Account Code Description: account}
  clean_names: true
  types: {'vendor_id, cost_element, document_no': text}   # Codes, not amounts.

columns:
  vendor_name, document_no: [require: {present: true}]
  amount: [require: {min: 0, present: true}]   # Credit notes, printed in brackets, go to the rejects.
  clearing_date: [cast: date]
