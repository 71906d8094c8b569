"""Every option, with its default and help text. Nothing here imports a trainer."""
