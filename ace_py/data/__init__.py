"""What a study knows, as arrays: three tables, and the set that an analysis takes from them."""
