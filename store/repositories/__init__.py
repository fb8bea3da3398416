"""One class of queries for each group of tables. `Store` holds one of each."""
