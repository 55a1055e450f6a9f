"""Size limits. Input that exceeds one is rejected before it costs time or memory."""

MAX_COLUMNS = 50_000
MAX_MATRIX_COLUMNS = 2**20  # That one step may make, if they stay together as a matrix.
MAX_DENSE_CELLS = 200_000_000  # In a table that has more than `WIDE_MATRICES` columns from matrices.
WIDE_MATRICES = 5_000
MAX_PCA_COLUMNS = 5_000
MAX_SCORE_COLUMNS = 1_000
MAX_IMAGE_PIXELS = 2**26  # In one file. It is checked before anything is decoded.
MAX_ROW_BYTES = 16 * 2**20
MAX_RECIPE_BYTES = 2**20
MAX_NESTING = 32

# Environment variables that, set to 1 before NumPy loads, limit its matrix products to one thread.
BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
