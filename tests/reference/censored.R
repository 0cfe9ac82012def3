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

by_ocens <- function(low, high, family) {
  m <- orm(Ocens(low, high) ~ x + arm, data.frame(low, high, x, arm),
           family = family, eps = 1e-10, gradtol = 1e-9, maxit = 100)
  list(coef = coef(m), info = m$info.matrix, deviance = tail(m$deviance, 1))
}

# For other censoring than right, Ocens needs icenReg, which conda-forge lacks. These cases go to
# orm's fitting routine with their levels already numbered: the exact values, and the outer limits.
by_levels <- function(low, high, family) {
  values <- sort(unique(c(low[low == high], min(high), max(low))))
  first <- findInterval(low, values, left.open = TRUE)
  last <- findInterval(high, values) - 1
  k <- length(values) - 1
  # It codes an open side as one past the end, and then leaves out the other side's own level.
  left <- first < last & low == -Inf
  right <- first < last & high == Inf
  first <- ifelse(left, -1, first - right)
  last <- ifelse(right, k + 1, last + left)
  start <- c(qlogis(k:1 / (k + 1)) / 3, 0, 0)
  m <- rms:::ormfit(cbind(x, arm), as.integer(first), as.integer(last), as.integer(k),
                    intcens = any(first < last & !left & !right),
                    link = match(family, c("logistic", "probit", "loglog", "cloglog")),
                    initial = start, maxit = 100L, objtol = 1e-10, gradtol = 1e-9,
                    iname = paste0("y", 1:k), xname = c("x", "arm"))
  list(coef = m$coef, info = m$info, deviance = m$loglik)
}

results <- Map(function(bounds, name) {
  low <- bounds[[1]]
  high <- bounds[[2]]
  fits <- lapply(families, function(family) {
    m <- (if (name == "right") by_ocens else by_levels)(low, high, family)
    list(
      slopes = unname(tail(m$coef, 2)),
      errors = unname(tail(sqrt(diag(solve(as.matrix(infoMxop(m$info))))), 2)),
      thresholds = -unname(head(m$coef, -2)),
      llf = -m$deviance / 2
    )
  })
  list(low = ifelse(is.finite(low), low, NA), high = ifelse(is.finite(high), high, NA), fits = fits)
}, cases, names(cases))
write_json(list(x = x, arm = arm, cases = results), "censored.json",
           digits = 11, auto_unbox = TRUE, na = "null")
