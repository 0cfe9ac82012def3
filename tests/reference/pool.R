# Pooled results from mice, mitools and mitml (which computes mice's D1), on mice's imputations.
# Run in this folder: Rscript pool.R
suppressPackageStartupMessages({
  library(mice)
  library(mitools)
  library(mitml)
  library(ordinal)
  library(survey)
})
set.seed(1)
m <- 6
anes <- read.csv("../../ordreg/datasets/anes96.csv")
n <- nrow(anes)
holed <- with(anes, data.frame(
  y = ordered(cut(PID, c(-1, 1, 3, 5, 6), labels = FALSE)), age, income, selfLR,
  school = cut(educ, c(0, 3, 5, 7), c("a", "b", "c"))
))
holed$income[runif(n) < plogis(-2 + 0.4 * as.integer(holed$y))] <- NA
holed$school[runif(n) < 0.15] <- NA
holed$selfLR[runif(n) < 0.15] <- NA
imputed <- mice(holed, m = m, printFlag = FALSE)
# A made-up design, which the tests rebuild.
i <- seq_len(n) - 1
sets <- lapply(seq_len(m), function(k) {
  cbind(complete(imputed, k), w = 1 + i %% 7 / 3, stratum = i %% 15, psu = i %/% 15 %% 3)
})
out <- list(m = m, imputed = lapply(imputed$imp[c("income", "school", "selfLR")], function(v) {
  list(rows = as.integer(rownames(v)) - 1, values = t(as.matrix(v)))
}))

by_mitools <- function(q, u, ...) {
  p <- MIcombine(q, u, ...)
  list(names = names(coef(p)), estimate = coef(p), cov = vcov(p), df = p$df, fmi = p$missinfo)
}
by_mice <- function(q, u, df = Inf) {
  rows <- lapply(seq_along(q[[1]]), function(j) {
    p <- pool.scalar(sapply(q, `[`, j), sapply(u, function(v) v[j, j]), n = df + 1, k = 1)
    data.frame(estimate = p$qbar, std_error = sqrt(p$t), df = p$df, missing_information = p$fmi)
  })
  do.call(rbind, rows)
}
d1 <- function(q, u, rows, df = NULL) {
  names <- paste0("c", seq_len(nrow(rows)))
  qhat <- lapply(q, function(v) setNames(drop(rows %*% v), names))
  uhat <- lapply(u, function(v) structure(rows %*% v %*% t(rows), dimnames = list(names, names)))
  test <- testConstraints(qhat = qhat, uhat = uhat, constraints = names, method = "D1", df.com = df)
  as.list(setNames(test$test[1:4], c("statistic", "df", "df_denom", "pvalue")))
}

# From start to end in mice.
formula <- y ~ age + income + selfLR + school
tight <- clm.control(gradTol = 1e-10)
fits <- lapply(sets, function(d) clm(formula, data = d, control = tight))
order <- c(4:8, 1:3)
q <- lapply(fits, function(f) coef(f)[order])
u <- lapply(fits, function(f) vcov(f)[order, order])
pooled <- pool(as.mira(fits), dfcom = n - 8)
table <- cbind(summary(pooled, conf.int = TRUE), fmi = pooled$pooled$fmi)[order, ]
out$mice <- with(table, data.frame(
  estimate, std_error = std.error, statistic, p_value = p.value, conf_low = `2.5 %`,
  conf_high = `97.5 %`, df, missing_information = fmi, row.names = NULL
))
smaller <- lapply(sets, function(d) clm(y ~ age + selfLR, data = d, control = tight))
out$mice_d1 <- D1(as.mira(fits), as.mira(smaller), dfcom = n - 8)$result[1:4]
out$mitools <- by_mitools(q, u)
picks <- diag(8)
out$d1 <- list(
  school = d1(q, u, picks[4:5, ]),
  equations = d1(q, u, rbind(picks[1, ] - picks[2, ], picks[4, ] - picks[5, ], picks[2, ])),
  small_df = d1(q, u, picks[c(2, 4, 5), ], df = 25),
  three_fits = d1(q[1:3], u[1:3], picks[4:5, ])
)

# Functions of the parameters, by the delta method in each imputation.
delta <- function(f) {
  values <- Map(f, q, sets)
  covs <- Map(function(b, v, d) {
    g <- numDeriv::jacobian(f, b, d = d)
    g %*% v %*% t(g)
  }, q, u, sets)
  by_mice(values, covs)
}
shares <- function(b, d) {
  eta <- drop(model.matrix(~ age + income + selfLR + school, d)[, -1, drop = FALSE] %*% b[1:5])
  diff(c(0, sapply(b[6:8], function(cut) mean(plogis(cut - eta))), 1))
}
at <- function(d, level) transform(d, school = factor(level, levels(school)))
new <- data.frame(age = 40, income = 12, selfLR = 5, school = factor("b", c("a", "b", "c")))
out$ratio <- delta(function(b, d) b[2] / b[3])
out$averages <- delta(function(b, d) shares(b, at(d, "c")))
out$effects <- delta(function(b, d) shares(b, at(d, "b")) - shares(b, at(d, "a")))
out$prediction <- delta(function(b, d) shares(b, new))

# Brant's test: three binary fits, with the covariance of Brant (1990).
binary <- lapply(sets, function(d) {
  x <- model.matrix(formula, d)
  each <- lapply(1:3, function(j) {
    glm.fit(x, as.integer(d$y) > j, family = binomial(), control = list(epsilon = 1e-12))
  })
  p <- sapply(each, fitted)
  half <- lapply(1:3, function(j) x %*% solve(crossprod(x, x * p[, j] * (1 - p[, j]))))
  block <- function(j, k) {
    crossprod(half[[j]], half[[k]] * (pmin(p[, j], p[, k]) - p[, j] * p[, k]))
  }
  v <- do.call(rbind, lapply(1:3, function(j) do.call(cbind, lapply(1:3, block, j = j))))
  list(q = c(sapply(each, coef)), u = v)
})
bq <- lapply(binary, `[[`, "q")
bu <- lapply(binary, `[[`, "u")
steps <- function(columns) diff(diag(3)) %x% diag(6)[columns, , drop = FALSE]
out$brant <- list(
  all = d1(bq, bu, steps(2:6)), income = d1(bq, bu, steps(3)), school = d1(bq, bu, steps(5:6)),
  slopes = by_mice(bq, bu)
)

# A survey design with 30 degrees of freedom.
designs <- svydesign(~psu, strata = ~stratum, weights = ~w, nest = TRUE, data = imputationList(sets))
surveyed <- with(designs, svyolr(
  y ~ age + income + selfLR + school, control = list(reltol = 1e-15, ndeps = rep(1e-5, 8))
))
sq <- lapply(surveyed, coef)
su <- lapply(surveyed, vcov)
out$survey <- list(
  mitools = by_mitools(sq, su, df.complete = 30), mice = by_mice(sq, su, 30),
  # Hotelling's factor for two restrictions is 29 / 30. The test applies it to these df too.
  school = d1(sq, lapply(su, `*`, 30 / 29), picks[4:5, ], df = 30)
)

nominal <- lapply(sets, function(d) {
  nnet::multinom(y ~ income + selfLR, d, Hess = TRUE, trace = FALSE, reltol = 1e-15, maxit = 1000)
})
out$multinomial <- by_mitools(
  lapply(nominal, function(f) setNames(c(t(coef(f))), rownames(vcov(f)))), lapply(nominal, vcov)
)

# A polychoric correlation, on Fisher's z.
rhos <- lapply(sets, function(d) {
  polycor::polychor(d$y, d$school, ML = TRUE, std.err = TRUE, control = list(reltol = 1e-15))
})
out$polychoric <- by_mice(
  lapply(rhos, function(r) atanh(r$rho)),
  lapply(rhos, function(r) matrix(r$var[1, 1] / (1 - r$rho^2)^2))
)

# A random intercept, whose standard deviation clmm2 estimates as its logarithm.
mixed <- lapply(sets, function(d) {
  d$group <- factor(anes$ClinLR)
  d$lr <- d$selfLR - 4
  clmm2(y ~ lr + school, random = group, data = d, nAGQ = 15, Hess = TRUE,
        control = clmm2.control(grtol = 1e-8, gradTol = 1e-8))
})
out$mixed <- by_mice(lapply(mixed, function(f) f$optRes$par), lapply(mixed, vcov))[c(4:7, 1:3), ]
rownames(out$mixed) <- NULL

jsonlite::write_json(out, "pool.json", digits = 12, auto_unbox = TRUE, dataframe = "columns")
