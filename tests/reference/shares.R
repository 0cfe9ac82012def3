# Freezes survey's shares for tests/paper/test_shares.py. Run from this folder: Rscript shares.R.
# The rows are those of surveys.json: California's Academic Performance Index, as shipped with
# survey.
library(survey)
library(jsonlite)
data <- lapply(fromJSON("surveys.json")$data[c("strat", "one", "two")], as.data.frame)

whole <- function(design) {
  m <- svymean(~factor(band), design)
  limits <- sapply(0:2, function(j) {
    confint(svyciprop(as.formula(sprintf("~I(band == %d)", j)), design, method = "wilson"))
  })
  list(estimate = unname(coef(m)), se = unname(SE(m)), low = limits[1, ], high = limits[2, ])
}
answer <- function(design) {
  by <- svyby(~factor(band), ~stype, design, svymean)
  flat <- function(columns) as.vector(t(as.matrix(by[, columns])))
  list(all = whole(design), by = list(estimate = flat(2:4), se = flat(5:7)))
}
one <- svydesign(~dnum, weights = ~pw, data = data$one)
jackknife <- as.svrepdesign(one, type = "JK1", mse = TRUE)
out <- list(
  strat = answer(svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = data$strat)),
  one = answer(one),
  two = answer(svydesign(~dnum + snum, weights = ~pw, fpc = ~fpc1 + fpc2, data = data$two)),
  jackknife = answer(jackknife)
)
write_json(out, "shares.json", digits = NA, auto_unbox = TRUE)
