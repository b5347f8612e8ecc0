"""The subcommands of `o2o`: each parses arguments, calls the library and prints."""
