"""The methods that assign rows to train, validation and test sets, and to folds."""
