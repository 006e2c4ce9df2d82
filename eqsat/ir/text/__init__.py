"""The text form: `reader` and `printer` for expressions, and `module_*` for statements."""
