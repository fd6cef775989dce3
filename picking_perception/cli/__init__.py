"""The picking-perception command, one file for each subcommand."""
