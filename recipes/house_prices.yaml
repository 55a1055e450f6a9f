# For Kaggle's "House Prices: Advanced Regression Techniques" (Ames, Iowa), train.csv. The state applies to its
# test.csv. A model then predicts log prices, and this turns them into dollars:
#   prepcli invert prepared/state.json predictions.csv --as prediction=SalePrice -o submission.csv
target: SalePrice
id: Id

read:
  missing:
    # Here NA means "has none": no alley, basement, fireplace, garage, pool or fence. It is a category.
    Alley, BsmtQual, BsmtCond, BsmtExposure, BsmtFinType*, FireplaceQu: []
    GarageType, GarageFinish, GarageQual, GarageCond, PoolQC, Fence, MiscFeature: []
    # Here it means "not recorded". MasVnrType says None for a house without veneer.
    MasVnrType, Electrical: [NA]

prepare:
  - derive:
      TotalSF: COALESCE(TotalBsmtSF, 0) + `1stFlrSF` + `2ndFlrSF`
      Age: YrSold - YearBuilt
      # The year is missing if there is no garage, and one in test.csv is 2207.
      GarageYrBlt: CASE WHEN GarageYrBlt <= YrSold + 1 THEN GarageYrBlt ELSE YearBuilt END

columns:
  SalePrice: [log]   # An error of 10% then counts the same for a cheap house and an expensive one.

  # Lots in a neighborhood are similar, so impute with the neighborhood's median.
  LotFrontage: [impute: {method: median, by: Neighborhood, indicator: true}, log1p, scale]
  LotArea, GrLivArea, TotalSF, 1stFlrSF: [log, scale]
  MasVnrArea, BsmtFinSF*, BsmtUnfSF, TotalBsmtSF, GarageArea: [impute: {value: 0}, sqrt, scale]

  # Quality ratings are ordered, which one_hot would lose.
  ExterQual, ExterCond, HeatingQC, KitchenQual: [impute, ordinal: [Po, Fa, TA, Gd, Ex], scale]
  BsmtQual, BsmtCond, FireplaceQu, GarageQual, GarageCond, PoolQC:
    - ordinal: [NA, Po, Fa, TA, Gd, Ex]
    - scale
  BsmtExposure: [ordinal: [NA, No, Mn, Av, Gd], scale]
  BsmtFinType*: [ordinal: [NA, Unf, LwQ, Rec, BLQ, ALQ, GLQ], scale]
  GarageFinish: [ordinal: [NA, Unf, RFn, Fin], scale]
  Functional: [impute, ordinal: [Sal, Sev, Maj2, Maj1, Mod, Min2, Min1, Typ], scale]

  Neighborhood: [target_encode, scale]
  MSSubClass: [rare: 10, one_hot]   # Codes for types of dwelling, not quantities.
  $text: [impute, rare: 10, one_hot]
  $rest: [impute, scale]

finish:
  - drop_constant
  - drop_correlated: 0.98   # Also drops one of each pair of complementary indicators.
