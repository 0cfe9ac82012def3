# Freezes VGAM's adjacent-category, continuation-ratio and stereotype fits, with ordreg's signs.
# Run in this folder: Rscript families.R
suppressMessages({ library(jsonlite); library(VGAM); library(survey) })

anes <- read.csv("../../ordreg/datasets/anes96.csv")
anes$y <- ordered(pmin(pmax(anes$selfLR, 2), 6))
f <- y ~ age + educ + vote

# The inverse of the observed information, by differences of VGAM's own log-likelihood. VGAM's
# vcov inverts the expected information, which is the same only for the adjacent model.
observed_se <- function(llf, at, step) {
  gradient <- function(p, h) sapply(seq_along(p), function(i) {
    e <- replace(0 * p, i, h[i]); (llf(p + e) - llf(p - e)) / (2 * h[i])
  })
  hessian <- function(h) sapply(seq_along(at), function(i) {
    e <- replace(0 * at, i, h[i]); (gradient(at + e, h) - gradient(at - e, h)) / (2 * h[i])
  })
  sqrt(diag(solve(-(4 * hessian(step) - hessian(2 * step)) / 3)))  # Richardson's extrapolation
}
own <- cbind(seq_len(nrow(anes)), as.integer(anes$y))

# `slope` and `cut` are the signs that turn VGAM's slopes and intercepts into ordreg's.
frozen <- function(family, slope, cut) {
  m <- vglm(f, family, anes, epsilon = 1e-14, maxit = 100)
  x <- model.matrix(m, type = "vlm")
  llf <- function(b) {
    eta <- matrix(x %*% b, ncol = 4, byrow = TRUE)
    sum(log(m@family@linkinv(eta, m@extra)[own]))
  }
  se <- observed_se(llf, coef(m), 0.01 * sqrt(diag(vcov(m))))
  list(
    slopes = slope * coef(m)[-(1:4)], thresholds = cut * coef(m)[1:4], llf = logLik(m),
    se = c(se[-(1:4)], se[1:4]), fitted = fitted(m)[1:5, ]
  )
}
partly <- FALSE ~ 1 + vote
out <- list(
  adjacent = frozen(acat(parallel = TRUE), 1, -1),
  "adjacent, partial" = frozen(acat(parallel = partly), 1, -1),
  "continuation, partial" = frozen(sratio(parallel = partly), -1, 1)
)
for (link in c("logit", "probit", "cloglog", "cauchit")) {
  name <- paste0(link, "link")
  out[[paste("forward", link)]] <- frozen(sratio(name, parallel = TRUE), -1, 1)
  out[[paste("backward", link)]] <- frozen(sratio(name, parallel = TRUE, reverse = TRUE), 1, -1)
}
# Stopping with the log-log link is going on with the complementary log-log.
out[["forward loglog"]] <- frozen(cratio("clogloglink", parallel = TRUE), 1, -1)
out[["backward loglog"]] <- frozen(cratio("clogloglink", parallel = TRUE, reverse = TRUE), -1, 1)

set.seed(1)
m <- rrvglm(f, multinomial(refLevel = 1), anes, Rank = 1, Index.corner = 4, epsilon = 1e-15, maxit = 2000)
parts <- Coef(m)
at <- c(parts@C, parts@A[1:3], -parts@B1)
x <- as.matrix(anes[c("age", "educ", "vote")])
llf <- function(p) {
  eta <- outer(drop(x %*% p[1:3]), c(p[4:6], 1)) - rep(p[7:10], each = nrow(x))
  sum(log(m@family@linkinv(eta, m@extra)[own]))
}
out$stereotype <- list(
  slopes = at[1:6], thresholds = at[7:10], llf = logLik(m), fitted = fitted(m)[1:5, ],
  se = observed_se(llf, at, 1e-3 * c(0.01, 0.1, rep(0.3, 8)))
)

# A continuation ratio is a logistic regression of the stages that each row reaches.
anes$weight <- 1 + anes$TVnews / 4
anes$psu <- seq_len(nrow(anes)) %% 60
stages <- anes[rep(seq_len(nrow(anes)), pmin(own[, 2], 4)), ]
stages$stage <- sequence(pmin(own[, 2], 4))
stages$on <- as.integer(stages$y) > stages$stage
design <- svydesign(~psu, weights = ~weight, data = stages)
m <- svyglm(on ~ 0 + age + educ + vote + factor(stage), design, family = quasibinomial(), epsilon = 1e-14)
out$survey <- list(slopes = coef(m)[1:3], thresholds = -coef(m)[4:7], se = SE(m))
write_json(out, "families.json", digits = NA, auto_unbox = TRUE)
