"""From a design and its data to effects with intervals."""
