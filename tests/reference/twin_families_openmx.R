# Twin and family models in OpenMx. twin_families.R freezes their fits, and the benchmarks time them.
suppressMessages(library(OpenMx))

SEXES <- list(MZF = c(1, 1), MZM = c(2, 2), DZF = c(1, 1), DZM = c(2, 2), DOS = c(2, 1))
algebra <- function(name, text, ...) mxAlgebraFromString(sprintf(text, ...), name = name)
free <- function(name, values, rows = length(values), columns = 1, type = "Full", ...) {
  mxMatrix(type, rows, columns, TRUE, values, name = name, ...)
}
column <- function(name, labels) mxMatrix("Full", length(labels), 1, labels = labels, name = name)

# `wide` has one row a family, with the zygosity of SEXES and columns NAME_1, NAME_2 and so on.
# `levels` is named by trait: 0 for a continuous one. `shared` are the matrices of all groups, and
# `covariance(zygosity)` gives those of one, among them its covariance matrix S.
family_model <- function(wide, levels, shared, covariance, people = 2, covariates = character(),
                         by_sex = FALSE, groups = c("MZ", "DZ"), fit = mxFitFunctionML()) {
  traits <- names(levels)
  k <- length(traits)
  columns <- paste0(traits, "_", rep(seq_len(people), each = k))
  sizes <- rep(levels, people)
  cuts_of <- function(trait) qnorm(head(cumsum(prop.table(table(wide[[paste0(trait, "_1")]]))), -1))
  starts <- lapply(rep(traits, people)[sizes > 0], cuts_of)
  for (j in which(sizes > 0)) wide[[columns[j]]] <- mxFactor(wide[[columns[j]]], 1:sizes[j] - 1)
  group <- function(name) {
    set <- rep(if (by_sex) SEXES[[name]] else rep(1, people), each = k)
    key <- paste0(traits, "_", set)
    parts <- list(mxMatrix("Full", 1, k * people, sizes == 0, 0, paste0("mean_", key), name = "m0"))
    mean <- "m0"
    if (p <- length(covariates)) {
      labels <- paste0("data.", rep(covariates, each = people), "_", seq_len(people))
      parts <- c(parts, mxMatrix("Full", people, p, labels = labels, name = "x"),
                 free("b", 0, p, k, labels = outer(covariates, traits, paste, sep = "_on_")))
      mean <- "m0 + t(rvectorize(x %%*%% b))"
    }
    expectation <- mxExpectationNormal("S", "mu", columns)
    if (any(sizes > 0)) {
      rows <- max(sizes) - 1
      used <- outer(seq_len(rows), sizes[sizes > 0], "<")
      values <- sapply(starts, function(cuts) c(cuts, rep(NA, rows))[seq_len(rows)])
      labels <- ifelse(used, outer(seq_len(rows), key[sizes > 0], function(j, t) paste0("cut_", t, "_", j)), NA)
      parts <- c(parts, mxMatrix("Full", rows, ncol(used), used, values, labels, name = "cuts"))
      expectation <- mxExpectationNormal("S", "mu", columns, "cuts", columns[sizes > 0])
    }
    own <- substr(wide$zygosity, 1, nchar(name)) == name | (name == "DZ" & wide$zygosity == "DOS")
    mxModel(name, parts, algebra("mu", mean), covariance(name), expectation, fit,
            mxData(wide[own, sapply(wide, Negate(is.character))], "raw"))
  }
  mxModel("top", shared, lapply(groups, group), mxFitFunctionMultigroup(groups))
}

# The correlations of the components among twins and their siblings.
kinship <- function(zygosity, people) {
  twins <- outer(1:people, 1:people, pmax) <= 2
  genes <- ifelse(twins & startsWith(zygosity, "MZ"), 1, 0.5)
  with_diagonal <- function(name, r) mxMatrix("Full", people, people, values = pmax(r, diag(people)), name = name)
  list(with_diagonal("KA", genes), with_diagonal("KC", 1 + 0 * genes), with_diagonal("KT", 1 * twins),
       with_diagonal("KE", 0 * genes))
}

# Correlated factors, or common or independent pathways. `errors` adds one over the information.
traits_model <- function(wide, levels, structure = "correlated", people = 2, twin_environment = FALSE,
                         errors = FALSE, ...) {
  k <- length(levels)
  total <- mxMatrix("Full", k, 1, levels == 0, 1, name = "V")
  rest <- "vec2diag(V - diag2vec(A + C + Tw + Ec)) + Ec"
  shared <- switch(structure,
    correlated = list(free("A", diag(0.4, k), k, k, "Symm"), free("C", diag(0.2, k), k, k, "Symm"),
                      if (k > 1) free("R", 0.05, k, k, "Stand") else mxMatrix("Iden", 1, name = "R"),
                      algebra("Ec", "R")),
    common = list(free("f", c(0.7, 0.4)), free("l", rep(0.6, k)), algebra("LL", "l %%*%% t(l)"),
                  algebra("A", "f[1, 1]^2 %%x%% LL + vec2diag(sa^2)"),
                  algebra("C", "f[2, 1]^2 %%x%% LL + vec2diag(sc^2)"),
                  algebra("Ec", "(1 - sum(f^2)) %%x%% LL")),
    independent = list(free("la", rep(0.5, k)), free("lc", rep(0.3, k)), free("le", rep(0.35, k)),
                       algebra("A", "la %%*%% t(la) + vec2diag(sa^2)"),
                       algebra("C", "lc %%*%% t(lc) + vec2diag(sc^2)"), algebra("Ec", "le %%*%% t(le)")))
  if (structure != "correlated") shared <- c(shared, free("sa", rep(0.4, k)), free("sc", rep(0.3, k)))
  shared <- c(shared, total, algebra("E", rest), algebra("rA", "cov2cor(A)"),
              mxMatrix("Symm", k, k, twin_environment, 0, name = "Tw"),
              algebra("shares", "cbind(diag2vec(A) / V, diag2vec(C) / V)"))
  covariance <- function(zygosity) {
    text <- "KA %%x%% top.A + KC %%x%% top.C + KT %%x%% top.Tw + KE %%x%% top.E"
    if (!errors) return(c(kinship(zygosity, people), algebra("S", text)))
    c(kinship(zygosity, people), column("I", paste0("data.information_", 1:people)),
      algebra("S", paste(text, "+ vec2diag(1 / I)")))
  }
  family_model(wide, levels, shared, covariance, people, ...)
}

# Paths for women and then men. rg is the correlation of their A.
sex_model <- function(wide, levels, limitation, ...) {
  labels <- function(name) if (limitation == "scalar") rep(name, 2) else paste0(name, c("_f", "_m"))
  path <- function(name, value) free(name, rep(value, 2), labels = labels(paste0("path_", name)), lbound = 0)
  shared <- list(
    path("a", 0.6), path("c", 0.45), if (levels) algebra("e", "sqrt(1 - a^2 - c^2)") else path("e", 0.6),
    mxMatrix("Full", 2, 1, c(FALSE, limitation == "scalar"), 1, name = "scale"),
    mxMatrix("Full", 1, 1, limitation == "qualitative", 1, name = "rg"),
    algebra("shares", "cbind(a^2 / (a^2 + c^2 + e^2), c^2 / (a^2 + c^2 + e^2))"))
  covariance <- function(zygosity) {
    of_pair <- function(name) algebra(name, "rbind(top.%1$s[%2$d, 1], top.%1$s[%3$d, 1])", name,
                                      SEXES[[zygosity]][1], SEXES[[zygosity]][2])
    genes <- if (zygosity == "DOS") "(KE + top.rg %x% (KA - KE))" else "KA"
    c(kinship(zygosity, 2), lapply(c("a", "c", "e", "scale"), of_pair),
      algebra("S", "vec2diag(scale) %%&%% (%s * (a %%*%% t(a)) + c %%*%% t(c) + vec2diag(e^2))", genes))
  }
  family_model(wide, levels, shared, covariance, by_sex = TRUE, groups = names(SEXES), ...)
}

# Purcell's model for the moderator `m`, whose mean must be zero.
moderation_model <- function(wide, levels, ...) {
  shared <- list(
    free("a", c(0.6, 0)), free("c", c(0.45, 0)),
    if (levels) algebra("e0", "sqrt(1 - a[1, 1]^2 - c[1, 1]^2)") else free("e0", 0.6),
    if (levels == 2) algebra("e1", "-(a[1, 1] * a[2, 1] + c[1, 1] * c[2, 1]) / e0") else free("e1", 0),
    algebra("e", "rbind(e0, e1)"), algebra("paths", "cbind(a, c, e)"),
    algebra("shares", "paths[1, 1:2]^2 / sum(paths[1, ]^2)"))
  covariance <- function(zygosity) c(
    kinship(zygosity, 2), column("m", c("data.m_1", "data.m_2")), mxMatrix("Unit", 2, 1, name = "ones"),
    algebra("P", "cbind(ones, m) %%*%% top.paths"),
    algebra("S", "KA * (P[, 1] %%*%% t(P[, 1])) + P[, 2] %%*%% t(P[, 2]) + vec2diag(P[, 3]^2)"))
  family_model(wide, levels, shared, covariance, ...)
}
