# For IBM's Telco Customer Churn sample, WA_Fn-UseC_-Telco-Customer-Churn.csv.
target: Churn
id: customerID

prepare:
  - derive:
      # It is missing for customers in their first month, who have paid nothing yet.
      TotalCharges: COALESCE(TotalCharges, 0)

columns:
  Churn: [ordinal: [No, Yes]]
  tenure:
    - bin: {edges: [6, 12, 24, 48], as: tenure_band}   # Most churn is early, which a linear term would miss.
    - one_hot
  tenure, MonthlyCharges: [scale]
  TotalCharges: [quantile: {to: normal, knots: 100}]   # Skewed, with a long tail.
  Contract: [ordinal: [Month-to-month, One year, Two year]]
  # InternetService already says who has no internet, so its six add-ons only need Yes and No.
  Online*, DeviceProtection, TechSupport, Streaming*: [replace: {No internet service: No}]
  $text: [one_hot: binary]

finish:
  - drop_correlated: 0.99   # One category of MultipleLines duplicates PhoneService.
