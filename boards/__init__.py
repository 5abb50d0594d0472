"""Board definitions, one TOML file each, read by midge_desktop.board.definitions."""
