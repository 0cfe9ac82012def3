# Freezes OpenMx's fits to simulated families. Run from this folder: Rscript twin_families.R
source("twin_families_openmx.R")
mxOption(NULL, "mvnRelEps", 1e-4)
set.seed(1)

# One row a family. `paths(sex, m)` has each person's loadings on A, C, T and E.
draw <- function(zygosity, people, paths, m = matrix(0, length(zygosity), people), rg = 1) {
  t(sapply(seq_along(zygosity), function(i) {
    sex <- c(SEXES[[zygosity[i]]], rep(1, people - 2))
    kin <- lapply(kinship(zygosity[i], people), function(matrix) matrix$values)
    if (zygosity[i] == "DOS") kin[[1]][1, 2] <- kin[[1]][2, 1] <- rg / 2
    loadings <- mapply(paths, sex, m[i, ])
    S <- Reduce(`+`, lapply(1:4, function(j) kin[[j]] * outer(loadings[j, ], loadings[j, ])))
    drop(rnorm(people) %*% chol(S))
  }))
}
columns <- function(name, values, gaps = 0) {
  values <- round(matrix(values, n), 2)
  values[runif(length(values)) < gaps] <- NA
  setNames(as.data.frame(values), paste0(name, "_", seq_len(ncol(values))))
}
n <- 500
zygosity <- rep(names(SEXES), length.out = n)
plain <- function(...) function(sex, m) sqrt(c(...))
cut <- function(values, cuts) findInterval(values, cuts)

m <- matrix(round(draw(zygosity, 2, plain(0.4, 0.2, 0, 0.4)), 2), n)
m[n, ] <- m[n, ] - c(sum(m), 0)
factor <- draw(zygosity, 2, plain(0.45, 0.3, 0, 0.25))
item <- function(loading) loading * factor + sqrt(1 - loading^2) * draw(zygosity, 2, plain(0.35, 0.3, 0, 0.35))
limited <- draw(zygosity, 2, function(sex, m) sqrt(c(0.3, 0.4, 0, 0.3) + (sex == 2) * c(0.3, -0.1, 0, 0)), rg = 0.5)
moderated <- 0.2 * m + draw(zygosity, 2, function(sex, m) c(0.65 + 0.15 * m, 0.55 - 0.1 * m, 0, 0.5), m)
siblings <- draw(zygosity, 6, plain(0.4, 0.2, 0.1, 0.3))
siblings[col(siblings) > 2 + rbinom(n, 4, 0.25)] <- NA
information <- matrix(sample(2:9, 2 * n, TRUE), n)
d <- data.frame(
  zygosity, columns("m", m), columns("information", information),
  columns("score", factor + rnorm(2 * n) / sqrt(information)),
  columns("p", item(0.8), 0.05), columns("q", item(0.7), 0.05), columns("r", item(0.6)),
  columns("s", item(0.7)), columns("limited", limited, 0.05), columns("moderated", moderated),
  columns("siblings", siblings))
ordinal <- function(d, traits, cuts) {
  for (name in grep(paste0("^(", paste(traits, collapse = "|"), ")_"), names(d), value = TRUE)) {
    d[[name]] <- cut(d[[name]], cuts)
  }
  d
}
in_dz <- !startsWith(zygosity, "MZ")
with_co_twin <- data.frame(
  d, columns("other", m[, 2:1]), columns("m_dz", m * in_dz), columns("other_dz", m[, 2:1] * in_dz))
means <- c("m", "other", "m_dz", "other_dz")
four <- c(p = 0, q = 0, r = 0, s = 0)
three <- c(-0.3, 0.8)

models <- list(
  continuous = traits_model(d, c(p = 0), covariates = "m"),
  information = traits_model(d, c(score = 0), errors = TRUE),
  mixed = traits_model(ordinal(d, "q", three), c(p = 0, q = 3), covariates = "m"),
  siblings = traits_model(d, c(siblings = 0), people = 6, twin_environment = TRUE),
  ordinal_siblings = traits_model(ordinal(d, "siblings", three), c(siblings = 3), people = 4, twin_environment = TRUE),
  scalar = sex_model(d, c(limited = 0), "scalar"),
  quantitative = sex_model(d, c(limited = 0), "quantitative"),
  qualitative = sex_model(d, c(limited = 0), "qualitative"),
  ordinal_quantitative = sex_model(ordinal(d, "limited", three), c(limited = 3), "quantitative"),
  ordinal_qualitative = sex_model(ordinal(d, "limited", three), c(limited = 3), "qualitative"),
  moderated = moderation_model(with_co_twin, c(moderated = 0), covariates = means),
  ordinal_moderated = moderation_model(ordinal(with_co_twin, "moderated", three), c(moderated = 3), covariates = means),
  binary_moderated = moderation_model(ordinal(with_co_twin, "moderated", 0.2), c(moderated = 2), covariates = means),
  correlated = traits_model(d, four),
  common = traits_model(d, four, "common"),
  independent = traits_model(d, four, "independent"),
  dwls = traits_model(ordinal(d, c("r", "s"), three), c(r = 3, s = 3), fit = mxFitFunctionWLS("DWLS")))

# From slopes of zero, OpenMx stops at a lower maximum, where those of A and C have changed signs.
models$moderated$a$values[2] <- 0.1
models$moderated$c$values[2] <- -0.1

frozen <- lapply(setNames(nm = names(models)), function(name) {
  rough <- name == "ordinal_siblings"  # numerical integration makes its errors too noisy
  model <- models[[name]]
  if (rough) model <- mxOption(mxOption(model, "Calculate Hessian", "No"), "Standard Errors", "No")
  fit <- mxRun(model, silent = TRUE, suppressWarnings = TRUE)
  message(name, ": ", round(fit$output$wallTime, 1), " s, status ", fit$output$status$code)
  list(minus2ll = fit$output$fit, n_params = length(coef(fit)), params = as.list(coef(fit)),
       shares = fit$shares$result, rA = fit$rA$result, paths = fit$paths$result,
       errors = if (!rough) mxSE("shares", fit, silent = TRUE, forceName = TRUE))
})
# A search in six dimensions takes OpenMx many minutes, so this is its likelihood at one point.
at_point <- traits_model(ordinal(d, c("p", "r", "s"), 0), c(p = 2, r = 2, s = 2))
at_point$A$values <- 0.2 + diag(0.2, 3)
at_point$C$values <- 0.1 + diag(0.15, 3)
mxOption(NULL, "mvnRelEps", 1e-3)
at_point <- mxRun(at_point, useOptimizer = FALSE, silent = TRUE)
frozen$three_ordinal <- list(
  minus2ll = at_point$output$fit, components = list(at_point$A$values, at_point$C$values, at_point$E$result),
  thresholds = unname(coef(at_point)[c("cut_p_1_1", "cut_r_1_1", "cut_s_1_1")]))
frozen$saturated <- local({
  group <- function(name) mxModel(
    name, free("S", c(1, 0.5, 1), 2, 2, "Symm"), free("mu", 0, 1, 2), mxFitFunctionML(),
    mxExpectationNormal("S", "mu", c("limited_1", "limited_2")), mxData(d[zygosity == name, -1], "raw"))
  fit <- mxRun(mxModel("top", lapply(names(SEXES), group), mxFitFunctionMultigroup(names(SEXES))), silent = TRUE)
  list(minus2ll = fit$output$fit, correlations = lapply(fit$submodels, function(m) cov2cor(m$S$values)[1, 2]))
})
frozen$data <- d
frozen$version <- as.character(packageVersion("OpenMx"))
jsonlite::write_json(frozen, "twin_families.json", digits = 10, auto_unbox = TRUE, dataframe = "columns", na = "null")
