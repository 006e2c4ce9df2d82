"""The public functions, which join the packages below into whole jobs."""
