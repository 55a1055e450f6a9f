"""The steps, one package per family. `registry` lists them."""
