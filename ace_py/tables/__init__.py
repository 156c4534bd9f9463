"""The edge between users' tables and the engine's arrays."""
