"""Whether a change of method made anything worse, and whether a plug-in obeys what the built-in ones do."""
