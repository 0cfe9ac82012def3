# Freezes brglm2's answers for tests/regression/test_firth.py. Run from this folder: Rscript firth.R
suppressMessages({ library(brglm2); library(jsonlite) })
d <- read.csv("../../ordreg/datasets/wine.csv")
d$top <- d$rating == 5  # only warm bottles reach it, so temp separates
d$n <- 1 + d$judge %% 3
out <- list()
for (link in c("logit", "probit", "cloglog", "cauchit")) {
  m <- glm(top ~ temp + contact + judge + offset(bottle / 10), binomial(link), d, weights = n,
           method = "brglmFit", type = "AS_mean", epsilon = 1e-12, maxit = 5000, slowit = 0.5)
  out[[link]] <- list(params = unname(coef(m)), bse = unname(sqrt(diag(vcov(m)))))
}
write_json(out, "firth.json", digits = I(12))
