# Censored responses, simulated, fitted by rms::orm. Run from this folder: Rscript censored.R
library(rms)
library(jsonlite)

set.seed(7)
n <- 240
x <- round(rnorm(n), 3)
arm <- rep(0:1, n / 2)
y <- round(50 + 10 * (0.8 * x + 0.5 * arm + rlogis(n)), 1)

# No limit equals a value, so it does not matter that Ocens leaves a one-sided limit out.
lower <- sample(c(30.05, 38.05, 44.05), n, replace = TRUE)
upper <- sample(c(70.05, 82.05), n, replace = TRUE)
follow_up <- round(runif(n, 30, 110), 1) + 0.05
five <- findInterval(y, c(35, 47, 57, 70)) + 1
vague <- runif(n) < 0.35 & five %in% 2:4
band <- runif(n) < 0.3
cases <- list(
  limits = list(ifelse(y < lower, -Inf, pmin(y, upper)), ifelse(y > upper, Inf, pmax(y, lower))),
  right = list(pmin(y, follow_up), ifelse(y > follow_up, Inf, y)),
  five = list(ifelse(vague, 2, five), ifelse(vague, 4, five)),
  bands = list(ifelse(band & y > 30 & y < 70, 10 * floor(y / 10), y),
               ifelse(band & y > 30 & y < 70, 10 * floor(y / 10) + 9.95, y))
)
families <- c(logit = "logistic", probit = "probit", cloglog = "loglog", loglog = "cloglog")

results <- lapply(cases, function(bounds) {
  low <- bounds[[1]]
  high <- bounds[[2]]
  fits <- lapply(families, function(family) {
    m <- orm(Ocens(low, high) ~ x + arm, family = family, eps = 1e-10, gradtol = 1e-9, maxit = 100)
    k <- num.intercepts(m)
    list(
      slopes = unname(coef(m)[k + 1:2]),
      errors = unname(sqrt(diag(vcov(m, intercepts = "none")))),
      thresholds = -unname(coef(m)[1:k]),
      llf = -tail(m$deviance, 1) / 2
    )
  })
  list(low = ifelse(is.finite(low), low, NA), high = ifelse(is.finite(high), high, NA), fits = fits)
})
write_json(list(x = x, arm = arm, cases = results), "censored.json",
           digits = 11, auto_unbox = TRUE, na = "null")
