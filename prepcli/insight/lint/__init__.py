"""`lint`: a recipe's mistakes, its unwise choices, and the columns that it leaves alone."""
