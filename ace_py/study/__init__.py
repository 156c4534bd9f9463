"""A live study: users' tables in, decisions and estimates out, and everything in between in the journal."""
