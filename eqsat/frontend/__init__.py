"""Front ends that turn Python functions into the IR."""
