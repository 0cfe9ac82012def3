"""From the caller's table to checked columns. A column passes each of these steps once, in order.

1. `frames` and `series` make a `Column` of any table's column, and `missing` applies `missing=`.
2. `screening` refuses what may stand for a missing value, by the rules in `codes`.
3. `response` puts a response's levels in order, by `scales` and `brackets`; or `censoring` does.
4. `variables` settles whether a predictor is a number or a factor.
5. `formulas` evaluates the terms, and builds the design matrix.

`labels`, `columns` and `text` are the steps' common vocabulary, and know nothing of them.
"""
