"""Reading and writing the model file. Components describe their parts through `parts.Schema`."""
