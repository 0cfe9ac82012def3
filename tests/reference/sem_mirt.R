# Graded response models by marginal likelihood, from mirt.
# Run in this folder: Rscript sem_mirt.R
suppressPackageStartupMessages(library(mirt))
bfi <- psych::bfi[1:800, ]
tight <- function(...) mirt(..., itemtype = "graded", TOL = 1e-6, verbose = FALSE, technical = list(NCYCLES = 5000))
frozen <- function(fit) {
  found <- coef(fit, simplify = TRUE)
  list(llf = extract.mirt(fit, "logLik"), items = unname(found$items), cov = unname(found$cov))
}
worry <- bfi[paste0("N", 1:5)]
out <- list()

one <- tight(worry, 1, SE = TRUE, SE.type = "Oakes", quadpts = 101)
out$one <- frozen(one)
out$one$se <- unname(t(sapply(coef(one, printSE = TRUE)[1:5], function(item) item["SE", ])))
out$one$eap <- unname(fscores(one, full.scores.SE = TRUE, quadpts = 101)[1:40, ])
out$one$map <- unname(fscores(one, method = "MAP", full.scores.SE = TRUE)[1:40, ])
theta <- matrix(-2:2)
out$one$information <- sapply(1:5, function(j) iteminfo(extract.item(one, j), theta))

two <- bfi[c("N1", "N2", "N3", "E2", "E1", "E4")]
out$two <- frozen(tight(two, mirt.model("N = 1-3\nE = 4-6\nCOV = N*E"), quadpts = 41))

nine <- bfi[c("A2", "A3", "A4", "A5", "C1", "C2", "C3", "E3", "E4")]
out$bifactor <- frozen(bfactor(nine, c(1, 1, 1, 1, 2, 2, 2, NA, NA), TOL = 1e-5, quadpts = 31, verbose = FALSE, technical = list(NCYCLES = 5000)))

groups <- multipleGroup(
  worry, 1, factor(bfi$gender), itemtype = "graded", TOL = 1e-6, verbose = FALSE, quadpts = 101,
  invariance = c("slopes", "intercepts", "free_means", "free_var"), technical = list(NCYCLES = 5000)
)
second <- coef(groups, simplify = TRUE)[[2]]
out$groups <- list(llf = extract.mirt(groups, "logLik"), mean = second$means[[1]], variance = second$cov[[1]])

covariates <- data.frame(years = (bfi$age - mean(bfi$age)) / 10, female = bfi$gender - mean(bfi$gender))
regressed <- tight(worry, 1, covdata = covariates, formula = ~ years + female, quadpts = 101)
out$regression <- list(llf = extract.mirt(regressed, "logLik"), slopes = unname(coef(regressed)$lr.betas[-1, 1]))

jsonlite::write_json(out, "sem_mirt.json", digits = I(9), auto_unbox = TRUE)
