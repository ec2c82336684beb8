"""The `citewell` command-line interface."""
