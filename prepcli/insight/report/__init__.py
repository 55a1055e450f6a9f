"""`--report`: one HTML file that needs nothing else and can fetch nothing."""
