"""From a formula and checked columns to a design matrix, repeatable on new rows."""
