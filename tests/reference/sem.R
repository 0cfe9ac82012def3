# Factor models by least squares from lavaan and semTools, and rotations from GPArotation.
# Run in this folder: Rscript sem.R
suppressPackageStartupMessages({
  library(lavaan)
  library(semTools)
  library(GPArotation)
})
bfi <- psych::bfi
items <- names(bfi)[1:25]
complete <- bfi[complete.cases(bfi[items]), ]
complete <- within(complete, {
  years <- (age - mean(age)) / 10
  female <- gender - mean(gender)
  total <- (C1 + C2 + C3) / 3
  drive <- (E3 + E4 + E5) / 3
  weight <- 1 + seq_along(age) %% 3
  B1 <- 1 * (N1 > 3); B2 <- 1 * (N2 > 3); B3 <- 1 * (N3 > 3); B4 <- 1 * (N4 > 3); B5 <- 1 * (N5 > 3)
})
ordinal <- c(items, paste0("B", 1:5))
scale_of <- function(letter) paste0(letter, " =~ ", paste0(letter, 1:5, collapse = " + "))
scales <- function(letters) paste(sapply(letters, scale_of), collapse = "\n")

fitted <- function(model, data = complete, estimator = "WLSMV", ...) {
  used <- intersect(ordinal, lavNames(lavaanify(model, ngroups = 1 + !is.null(list(...)$group))))
  sem(model, data, ordered = used, std.lv = TRUE, estimator = estimator, ...)
}
rows <- function(table, value) {
  table <- table[!is.na(table$se) & table$se > 1e-10, ]
  group <- if (is.null(table$group)) rep(1, nrow(table)) else table$group
  list(lhs = table$lhs, op = table$op, rhs = table$rhs, group = group, estimate = table[[value]], se = table$se)
}
indices <- function(fit) {
  all <- fitMeasures(fit)
  wanted <- c("chisq", "df", "pvalue", "cfi", "tli", "rmsea", "rmsea.ci.lower", "rmsea.ci.upper")
  scaled <- if ("chisq.scaled" %in% names(all)) paste0(wanted, ".scaled") else wanted
  c(as.list(setNames(all[scaled], wanted)), unscaled = all[["chisq"]], srmr = all[["srmr"]])
}
frozen <- function(model, ..., standardized = FALSE) {
  fit <- fitted(model, ...)
  out <- list(model = model, params = rows(parameterEstimates(fit), "est"), indices = indices(fit))
  if (standardized) out$standardized <- rows(standardizedSolution(fit), "est.std")
  out
}

two <- scales(c("N", "E"))
mixed <- "N =~ N1 + N2 + N3 + B4\nD =~ total + drive + C4 + E2"
out <- list(fits = list(
  five = frozen(scales(c("A", "C", "E", "N", "O"))),
  uls = frozen(two, estimator = "ULSMV"),
  wls = frozen(two, estimator = "WLS"),
  theta = frozen(two, parameterization = "theta"),
  pairwise = frozen(two, data = bfi, missing = "pairwise"),
  weighted = frozen(two, sampling.weights = "weight"),
  mixed = frozen(mixed, standardized = TRUE),
  constrained = frozen(
    "N =~ a*N1 + a*N2 + b*N3 + N4 + 0.5*N5\nN1 ~~ N2\ngap := a - b\nratio := sqrt(a) / b^2",
    standardized = TRUE
  ),
  second_order = frozen(paste(scales(c("A", "C", "E")), "\nG =~ A + C + E"), standardized = TRUE),
  bifactor = frozen(
    paste(scales(c("C", "N")), "\nG =~", paste(c(items[c(6:10, 16:20)], "E2", "E4"), collapse = " + ")),
    orthogonal = TRUE
  ),
  structural = frozen(
    "N =~ N1 + N2 + N3\nE =~ E1 + E2 + drive\nE ~ a*N + years\nN ~ b*female\nA2 ~ E + N + female\nindirect := a*b",
    standardized = TRUE
  ),
  mediator = frozen("N =~ N1 + N2 + N3\nE2 ~ N\nA5 ~ E2 + N"),
  groups = frozen(two, group = "gender", group.label = 1:2, group.equal = c("thresholds", "loadings"))
))

# The covariance of the sample statistics.
gamma_of <- function(model) {
  fit <- fitted(model)
  gamma <- lavInspect(fit, "gamma")
  list(names = rownames(gamma), values = unname(unclass(lavInspect(fit, "wls.obs"))), gamma = unname(unclass(gamma)))
}
out$statistics <- list(
  plain = gamma_of("f =~ B1 + N3 + total + drive"),
  conditional = gamma_of("f =~ B1 + N3 + total + drive\nf ~ years + female")
)

small <- fitted(two)
big <- fitted(paste(two, "\nN1 ~~ N2\nN =~ E5"))
test <- lavTestLRT(big, small)
out$difference <- list(statistic = test[2, "Chisq diff"], df = test[2, "Df diff"])
found <- modindices(small)
out$modification <- as.list(found[found$op %in% c("=~", "~~"), c("lhs", "op", "rhs", "mi", "epc")])
out$residuals <- unname(unclass(lavResiduals(small)$cov))
out$residual_z <- unname(unclass(lavResiduals(small)$cov.z))
out$scores <- unname(unclass(lavPredict(small, complete[1:150, ])))[1:20, ]

aligned <- fitted("N =~ N1 + N2 + N3 + N4 + N5\nA =~ A2 + A3 + A4 + A5")
out$reliability <- as.list(as.data.frame(t(suppressWarnings(semTools::reliability(aligned)))))

# Wu and Estabrook's steps, as semTools writes them.
steps <- function(model, used, ..., partial = "", across = "group.equal") {
  equal <- list("", "thresholds", c("thresholds", "loadings"), c("thresholds", "loadings", "intercepts"))
  group <- list(...)$group
  syntax <- lapply(equal, function(same) {
    options <- list(model, data = data, ordered = used, ID.fac = "std.lv", ID.cat = "Wu.Estabrook.2016", ...)
    options[[across]] <- same
    options[[sub("equal", "partial", across)]] <- partial
    as.character(do.call(measEq.syntax, options))
  })
  fits <- lapply(syntax, function(text) cfa(text, data, ordered = used, group = group))
  tests <- lapply(2:4, function(k) lavTestLRT(fits[[k - 1]], fits[[k]])[2, ])
  list(
    model = model, indices = lapply(fits, indices), last = rows(parameterEstimates(fits[[4]]), "est"),
    statistic = sapply(tests, `[[`, "Chisq diff"), df = sapply(tests, `[[`, "Df diff"),
    last_syntax = syntax[[4]]
  )
}
data <- complete[order(complete$gender), ]
out$invariance <- steps(two, items[11:20], group = "gender")
out$partial <- steps(scales("N"), items[16:20], group = "gender", partial = c("N =~ N5", "N5 ~ 1"))
# Two scales stand in for two occasions: only the arithmetic is compared.
out$occasions <- steps(
  "first =~ A2 + A3 + A5\nsecond =~ E3 + E4 + E5", c("A2", "A3", "A5", "E3", "E4", "E5"),
  longFacNames = list(f = c("first", "second")), across = "long.equal"
)

# Exploratory factors: least squares on the polychoric matrix, then each rotation.
polychoric <- lavCor(complete[items], ordered = items)
unrotated <- psych::fa(unclass(polychoric), 5, fm = "uls", rotate = "none")$loadings[, ]
set.seed(1)
rotated <- function(found) list(loadings = unname(found$loadings[, ]), phi = unname(found$Phi))
out$efa <- list(
  communalities = unname(rowSums(unrotated^2)),
  oblimin = rotated(oblimin(unrotated, randomStarts = 20, eps = 1e-7, maxit = 5000)),
  geomin = rotated(geominQ(unrotated, delta = 0.01, randomStarts = 20, eps = 1e-7, maxit = 5000)),
  varimax = rotated(Varimax(unrotated, normalize = TRUE, randomStarts = 20, eps = 1e-7, maxit = 5000))
)
explored <- efa(complete[items], nfactors = 5, ordered = items, rotation = "oblimin", rotation.se = "delta", output = "lavaan")
table <- standardizedSolution(explored)
loadings <- table[table$op == "=~", ]
out$efa$lavaan <- list(
  loadings = matrix(loadings$est.std, 25), se = matrix(loadings$se, 25), indices = indices(explored)
)

jsonlite::write_json(out, "sem.json", digits = I(8), auto_unbox = TRUE)
