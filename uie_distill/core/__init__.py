"""Records, the schema, and the rules for labels."""
