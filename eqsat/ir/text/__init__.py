"""The text form: `reader` and `printer` for expressions, and `module_parser` for statements."""
