# Contrasts from marginaleffects, emmeans and survey; quantiles and validation from rms; car's GVIF.
# Run in this folder: Rscript contrasts.R
suppressPackageStartupMessages({
  library(ordinal)
  library(marginaleffects)
  library(emmeans)
  library(rms)
  library(survey)
})
options(marginaleffects_numDeriv = list(method = "Richardson", method.args = list(r = 2, d = 1e-3)), marginaleffects_safe = FALSE)
anes <- read.csv("../../ordreg/datasets/anes96.csv")
anes$y <- ordered(findInterval(anes$PID, c(2, 4, 6)) + 1)
anes$school <- cut(anes$educ, c(0, 3, 5, 7), c("a", "b", "c"))
anes$party <- factor(anes$vote, 0:1, c("Clinton", "Dole"))
tight <- clm.control(gradTol = 1e-10)
out <- list()

frozen <- function(table) {
  table <- as.data.frame(table)
  kept <- c("contrast", "hypothesis", "school", "group", "estimate", "std.error", "p.value")
  table[intersect(kept, names(table))]
}

m <- clm(y ~ party * school + party * age + I((age / 50)^2) + income, data = anes, control = tight)
out$pairwise <- frozen(avg_comparisons(m, variables = list(school = "pairwise")))
out$sequential <- frozen(avg_comparisons(m, variables = list(school = "sequential")))
out$sd <- frozen(avg_comparisons(m, variables = list(age = "sd")))
out$log_ratios <- frozen(avg_comparisons(m, variables = "school", comparison = "lnratioavg"))
second <- avg_comparisons(m, variables = "party", by = "school", hypothesis = ~ pairwise | group)
out$second <- frozen(second)
out$second_slopes <- frozen(avg_slopes(m, variables = "age", by = "school", hypothesis = ~ reference | group))
out$group_gaps <- frozen(avg_predictions(m, by = "school", hypothesis = ~ sequential | group))

latent <- function(table) {
  table <- as.data.frame(table)
  list(estimate = table$estimate, std.error = table$SE, p.value = table$p.value)
}
grid <- emmeans(m, ~ party | school, at = list(age = 60))
out$within <- latent(emmeans::contrast(grid, "revpairwise"))
grid <- emmeans(m, ~ party * school, at = list(age = 60))
out$between <- latent(summary(emmeans::contrast(grid, interaction = "revpairwise"), adjust = "none"))
by_years <- emmeans(clm(y ~ educ + age, data = transform(anes, educ = factor(educ)), control = tight), ~educ)
for (method in c("holm", "bonferroni", "fdr", "BY")) {
  out$adjusted[[method]] <- sort(summary(pairs(by_years), adjust = method)$p.value)
}
grid <- emmeans(m, ~school, weights = "proportional")
out$latent_pairs <- latent(summary(emmeans::contrast(grid, "revpairwise"), adjust = "none"))

# At the means: emmeans averages the linear predictor over the product of the factors' shares.
cuts <- as.data.frame(emmeans(m, ~cut, mode = "linear.predictor", weights = "outer", type = "response"))
out$at_means <- list(estimate = cuts[[2]], std.error = cuts$SE)

hazards <- clm(y ~ party * school + age, data = anes, link = "cloglog", control = tight)
out$hazards <- latent(emmeans::contrast(emmeans(hazards, ~ party | school), "revpairwise"))

# Predictive margins of a cluster sample, whose errors allow for the sampled covariates.
i <- seq_len(nrow(anes)) - 1
sampled <- transform(anes, w = 1 + i %% 7 / 3, stratum = i %% 5, psu = findInterval(income, c(14, 18, 21)))
design <- svydesign(~psu, strata = ~stratum, weights = ~w, data = sampled, nest = TRUE)
replicated <- as.svrepdesign(design, "JKn", mse = TRUE)
margin <- function(w, data) {
  data$w <- w
  fit <- glm(vote ~ school + income + selfLR, quasibinomial, data, w, epsilon = 1e-14)
  at <- function(level) predict(fit, transform(data, school = level), type = "response")
  c(weighted.mean(at("b") - at("a"), w), weighted.mean(at("c") - at("a"), w))
}
jackknife <- suppressWarnings(withReplicates(replicated, margin))
out$jackknife <- list(estimate = as.numeric(jackknife), std.error = sqrt(diag(vcov(jackknife))))

# A continuous response.
air <- na.omit(airquality[c("Ozone", "Temp", "Wind")])
out$air <- air
f <- orm(Ozone ~ Temp + Wind, air, x = TRUE, y = TRUE, eps = 1e-12)
new <- data.frame(Temp = c(70, 80, 88), Wind = 10)
lp <- predict(f, new)
X <- predict(f, new, type = "x")
with_limits <- function(found) {
  limits <- attr(found, "limits")
  list(estimate = as.numeric(found), low = as.numeric(limits$lower), high = as.numeric(limits$upper))
}
for (q in c(0.25, 0.5, 0.9)) {
  found <- with_limits(Quantile(f)(q, lp, X = X, conf.int = 0.95))
  out$quantiles[[as.character(q)]] <- c(found, list(level = Quantile(f)(q, lp, method = "discrete")))
}
out$means <- with_limits(Mean(f)(lp, X = X, conf.int = 0.95))
out$llr <- unname(f$stats[c("Model L.R.", "d.f.", "P")])
set.seed(1)
differences <- replicate(500, {
  g <- orm(Ozone ~ Temp + Wind, air[sample(nrow(air), replace = TRUE), ])
  lp <- predict(g, new[c(1, 3), ])
  c(diff(Mean(g)(lp)), diff(Quantile(g)(0.5, lp)))
})
out$bootstrap_errors <- apply(differences, 1, sd)

m <- MASS::polr(y ~ party * school + age + I((age / 50)^2) + income, anes, Hess = TRUE, control = list(reltol = 1e-15))
out$vif <- as.data.frame(suppressMessages(car::vif(m)))

# The steps of gologit2's autofit, by Wald tests on clm's fits with nominal effects.
free <- c("age", "income", "selfLR", "TVnews", "ClinLR")
parallel <- "1"
repeat {
  m <- clm(reformulate(parallel, "y"), nominal = reformulate(free), data = anes, control = tight)
  p <- sapply(free, function(name) {
    own <- grep(paste0("[.]", name, "$"), names(coef(m)))
    gaps <- diff(diag(3))
    pchisq(mahalanobis(drop(gaps %*% coef(m)[own]), 0, gaps %*% vcov(m)[own, own] %*% t(gaps)), 2, lower.tail = FALSE)
  })
  if (max(p) < 0.05) break
  out$autofit$steps[[names(which.max(p))]] <- max(p)
  parallel <- c(parallel, names(which.max(p)))
  free <- free[-which.max(p)]
}
out$autofit <- list(steps = as.list(out$autofit$steps), free = as.list(p), llf = m$logLik)
one <- transform(anes, b = school == "b", c = school == "c")
out$one_column <- clm(y ~ b + age, nominal = ~c, data = one, control = tight)$logLik

# validate draws sample(n, replace = TRUE) for each resample, and nothing else.
small <- anes[1:150, ]
f <- lrm(y ~ age + income + educ + TVnews + selfLR, small, x = TRUE, y = TRUE, eps = 1e-12)
set.seed(1)
found <- validate(f, B = 10)
set.seed(1)
counts <- t(replicate(10, tabulate(sample(150, replace = TRUE), 150)))
columns <- c("index.orig", "optimism", "index.corrected")
out$validate <- list(counts = counts, dxy = found["Dxy", columns], slope = found["Slope", columns])
jsonlite::write_json(out, "contrasts.json", digits = 10, auto_unbox = TRUE, dataframe = "columns")
