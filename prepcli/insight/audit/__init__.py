"""`audit`: leakage that lies in the data, and that no recipe can prevent."""
