"""Tables: CSV, TSV and Excel files of raw texts in, and of results out."""
