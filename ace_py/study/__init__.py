"""A live study: users' tables in, the engine's decisions out, and everything in between in the journal."""
