"""What can be found out about data and recipes. It returns results and prints nothing."""
