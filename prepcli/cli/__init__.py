"""The command line: one short module per command. Heavy libraries load only when a command runs."""
