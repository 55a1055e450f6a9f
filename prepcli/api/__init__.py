"""What the commands and Python users call. These functions return results and print nothing."""

from prepcli.api.files import apply_files, clean_files, explain_state, fit_files, invert_file
from prepcli.engine import Options

__all__ = ["Options", "apply_files", "clean_files", "explain_state", "fit_files", "invert_file"]
