"""The `ranksieve` command. Each subcommand reads its files, calls a public function, and prints."""
