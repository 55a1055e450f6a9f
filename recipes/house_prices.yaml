# For Kaggle's "House Prices: Advanced Regression Techniques" (Ames, Iowa), train.csv. The state applies to its
# test.csv. A model then predicts log prices, and this turns them into dollars:
#   prepcli invert prepared/state.json predictions.csv --as prediction=SalePrice -o submission.csv
target: SalePrice
id: Id

read:
  missing:
    # Here NA means "has none": no alley, basement, fireplace, garage, pool or fence. It is a level.
    Alley, BsmtQual, BsmtCond, BsmtExposure, BsmtFinType*, FireplaceQu: []
    GarageType, GarageFinish, GarageQual, GarageCond, PoolQC, Fence, MiscFeature: []
    # Here it means "not recorded". MasVnrType says None for a house without veneer.
    MasVnrType, Electrical: [NA]

prepare:
  - derive:
      TotalSF: COALESCE(TotalBsmtSF, 0) + `1stFlrSF` + `2ndFlrSF`
      Age: YrSold - YearBuilt
      # No garage has no year, and one garage in test.csv claims 2207.
      GarageYrBlt: CASE WHEN GarageYrBlt <= YrSold + 1 THEN GarageYrBlt ELSE YearBuilt END

columns:
  SalePrice: [log]   # An error of 10% then counts the same for a cheap house and a dear one.

  # Lots in one neighbourhood are alike, so its median is a better guess than the town's.
  LotFrontage: [impute: {method: median, by: Neighborhood, indicator: true}, log1p, scale]
  LotArea, GrLivArea, TotalSF, 1stFlrSF: [log, scale]
  MasVnrArea, BsmtFinSF*, BsmtUnfSF, TotalBsmtSF, GarageArea: [impute: {value: 0}, sqrt, scale]

  # Qualities have an order, which one_hot would lose.
  ExterQual, ExterCond, HeatingQC, KitchenQual: [impute, ordinal: [Po, Fa, TA, Gd, Ex], scale]
  BsmtQual, BsmtCond, FireplaceQu, GarageQual, GarageCond, PoolQC:
    - ordinal: [NA, Po, Fa, TA, Gd, Ex]
    - scale
  BsmtExposure: [ordinal: [NA, No, Mn, Av, Gd], scale]
  BsmtFinType*: [ordinal: [NA, Unf, LwQ, Rec, BLQ, ALQ, GLQ], scale]
  GarageFinish: [ordinal: [NA, Unf, RFn, Fin], scale]
  Functional: [impute, ordinal: [Sal, Sev, Maj2, Maj1, Mod, Min2, Min1, Typ], scale]

  Neighborhood: [target_encode, scale]
  MSSubClass: [rare: 10, one_hot]   # Codes for kinds of dwelling, not amounts.
  $text: [impute, rare: 10, one_hot]
  $rest: [impute, scale]

finish:
  - drop_constant
  - drop_correlated: 0.98   # Also takes out one of each pair of opposite flags.
