"""The commands, one module for each group. Each imports its work when it runs, so that `--help` is quick."""
