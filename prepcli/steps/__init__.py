"""The steps, one module per family. `registry` lists them."""
