"""Twin models of the liability behind a binary or ordinal trait."""
