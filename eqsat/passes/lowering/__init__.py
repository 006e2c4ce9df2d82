"""The steps from an optimised module to one that holds only scalars, buffers and addresses."""
