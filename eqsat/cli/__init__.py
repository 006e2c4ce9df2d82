"""The command line. Start at `main`; each command is a module that imports its work only to run."""
