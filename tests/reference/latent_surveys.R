# Freezes design-based errors of latent correlations for tests/latent/test_latent_surveys.py. Run
# from this folder: Rscript latent_surveys.R. The api data are California's Academic Performance
# Index, as shipped with survey. Each estimate is a function of weighted means, so its error
# follows from survey's covariance of those means and a numerical Jacobian.
library(survey)
library(jsonlite)
library(mvtnorm)
library(numDeriv)
data(api)

prepared <- function(d) {
  d$high <- as.integer(d$api00 > 650)
  d$poor <- as.integer(d$meals > 45)
  d$large <- as.integer(d$api.stu > 300)
  d[intersect(c("high", "poor", "large", "meals", "ell", "stype", "pw", "fpc", "dnum", "snum", "fpc1", "fpc2"), names(d))]
}
tetrachoric <- function(p) {
  cuts <- qnorm(p[1:2])
  gap <- function(r) pmvnorm(upper = cuts, corr = matrix(c(1, r, r, 1), 2), algorithm = TVPACK(1e-14)) - p[3]
  c(uniroot(gap, c(-0.999, 0.999), tol = 1e-14)$root, -cuts)
}
pearson <- function(m) (m[5] - m[1] * m[2]) / sqrt((m[3] - m[1]^2) * (m[4] - m[2]^2))
delta <- function(f, formula, design, one_step) {
  means <- svymean(formula, design)
  slopes <- jacobian(f, unname(coef(means)))
  if (one_step) { # the replicates' totals of each row's influence on the means
    rows <- model.matrix(update(formula, ~ . - 1), design$variables)
    influence <- sweep(rows, 2, coef(means)) / sum(weights(design, "sampling"))
    attr(means, "var") <- vcov(svytotal(influence, design))
  }
  list(params = f(unname(coef(means))), bse = sqrt(diag(slopes %*% vcov(means) %*% t(slopes))))
}
answer <- function(design, one_step = FALSE) {
  list(
    tetrachoric = delta(tetrachoric, ~ high + poor + I(high * poor), design, one_step),
    pearson = delta(pearson, ~ meals + ell + I(meals^2) + I(ell^2) + I(meals * ell), design, one_step),
    df = degf(design)
  )
}
strat <- prepared(apistrat)
one <- prepared(apiclus1)
two <- prepared(apiclus2)
out <- list(data = list(strat = strat, one = one, two = two))
out$strat <- answer(svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = strat))
out$one <- answer(svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = one))
staged <- svydesign(~dnum + snum, weights = ~pw, fpc = ~fpc1 + fpc2, data = two)
out$two <- answer(staged)
out$subpop <- answer(subset(staged, large == 1))
jackknife <- as.svrepdesign(svydesign(~dnum, weights = ~pw, data = one), type = "JK1", mse = TRUE)
out$jackknife <- answer(jackknife, one_step = TRUE)
write_json(out, "latent_surveys.json", digits = NA, auto_unbox = TRUE, dataframe = "columns")
