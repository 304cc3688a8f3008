"""Reading and writing that knows nothing of compilers: text, tables, YAML and JSON, and whole files."""
