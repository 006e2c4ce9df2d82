"""Saturation of expressions of any dtype and shape, node by node. Start with `saturation`."""
