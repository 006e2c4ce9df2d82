"""Saturation of integer expressions and conditions, in normal form."""
