# Freezes survey's answers for tests/sampling/test_surveys.py. Run from this folder:
# Rscript surveys.R. The api data are California's Academic Performance Index, as shipped with
# survey; nhanes is the extract of NHANES 2009-2010 that comes with it.
library(survey)
library(jsonlite)
data(api)
data(nhanes)

tight <- list(reltol = 1e-15, maxit = 2000)
answer <- function(formula, design) {
  m <- svyolr(formula, design, control = tight)
  list(params = unname(coef(m)), bse = unname(SE(m)), df = degf(design))
}
prepared <- function(d) {
  d$band <- findInterval(d$api00, c(600, 700))
  d$meals <- d$meals / 100
  d$elementary <- as.integer(d$stype == "E")
  d[intersect(c("band", "meals", "elementary", "stype", "pw", "fpc", "dnum", "snum", "fpc1", "fpc2"), names(d))]
}
f <- factor(band) ~ meals + elementary
strat <- prepared(apistrat)
one <- prepared(apiclus1)
two <- prepared(apiclus2)
out <- list(data = list(strat = strat, one = one, two = two))
out$strat <- answer(f, svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = strat))
out$one <- answer(f, svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = one))
staged <- svydesign(~dnum + snum, weights = ~pw, fpc = ~fpc1 + fpc2, data = two)
out$two <- answer(f, staged)
out$two_subpop <- answer(factor(band) ~ meals, subset(staged, elementary == 1))

clustered <- svydesign(~dnum, weights = ~pw, data = one)
out$share_error <- unname(SE(svymean(~as.numeric(band > 0), clustered)))[1]

# Strata of districts, of which the last holds one.
two$zone <- pmin(as.integer(factor(two$dnum)) %/% 8, 5)
out$data$two <- two
for (lonely in c("certainty", "adjust", "average")) {
  options(survey.lonely.psu = lonely)
  out[[lonely]] <- answer(f, svydesign(~dnum, strata = ~zone, weights = ~pw, data = two))
}

# Replicates of the stratified sample, with its schools put in 12 strata of two clusters.
set.seed(1)
strat$pair <- sample(12, nrow(strat), replace = TRUE)
strat$half <- sample(2, nrow(strat), replace = TRUE)
paired <- svydesign(~half, strata = ~pair, weights = ~pw, data = strat, nest = TRUE)
designs <- list(
  brr = as.svrepdesign(paired, "BRR", mse = TRUE),
  fay = as.svrepdesign(paired, "Fay", fay.rho = 0.3, mse = TRUE),
  jkn = as.svrepdesign(paired, "JKn", mse = TRUE),
  jackknife = as.svrepdesign(svydesign(~pair, weights = ~pw, data = strat), "JK1", mse = TRUE),
  bootstrap = as.svrepdesign(paired, "subbootstrap", replicates = 20, mse = TRUE)
)
h <- 2 * hadamard(15) - 1
at <- seq_len(nrow(strat))
factors <- 1 + (h[1 + at %% 16, ] - h[1 + (at + 1) %% 16, ]) / 2^1.5
designs$sdr <- svrepdesign(
  data = strat, weights = ~pw, repweights = factors * strat$pw, type = "successive-difference",
  combined.weights = TRUE, mse = TRUE
)
for (name in names(designs)) {
  out[[name]] <- answer(f, designs[[name]])
  # svyolr refits replicates at polr's default tolerance, which leaves errors of 1e-4.
  refit <- function(w, data) {
    data$w <- w / mean(w)
    m <- suppressWarnings(MASS::polr(f, data, weights = w, control = tight))
    c(m$coefficients, m$zeta)
  }
  out[[name]]$bse <- unname(SE(withReplicates(designs[[name]], refit)))
  out[[name]]$factors <- unname(round(unclass(weights(designs[[name]], "analysis")) / strat$pw, 8))
}

examined <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = nhanes)
out$nhanes <- answer(agecat ~ RIAGENDR, subset(examined, race == 3))
out$nhanes_missing <- answer(agecat ~ RIAGENDR + HI_CHOL, subset(examined, race == 4))
# Rows that agree in every column add up, since only the clusters' totals enter.
nhanes$HI_CHOL <- addNA(factor(nhanes$HI_CHOL))
nhanes$agecat <- as.integer(nhanes$agecat)
kept <- subset(nhanes, race >= 3 | !duplicated(paste(SDMVSTRA, SDMVPSU)))
out$data$nhanes <- aggregate(WTMEC2YR ~ ., kept, sum)
out$data$nhanes$HI_CHOL <- as.numeric(as.character(out$data$nhanes$HI_CHOL))
write_json(out, "surveys.json", digits = NA, auto_unbox = TRUE, dataframe = "columns", na = "null")
