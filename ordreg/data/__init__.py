"""From the caller's frame to checked columns: the rules for messy input."""
