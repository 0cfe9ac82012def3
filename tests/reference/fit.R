# Freezes R's answers for tests/regression/test_reference.py. Run from this folder: Rscript fit.R
suppressMessages({
  library(ordinal); library(MASS); library(rms); library(sandwich); library(survey); library(jsonlite)
})
embedded <- function(name) read.csv(sprintf("../../ordreg/datasets/%s.csv", name), stringsAsFactors = TRUE)
anes96 <- transform(embedded("anes96"), PID = ordered(PID))
anes96$w <- 1 + anes96$TVnews / 2
anes96$psu <- seq_len(nrow(anes96)) %% 40
anes96$stratum <- anes96$psu %% 5
anes96$shift <- anes96$selfLR / 4
wine <- transform(embedded("wine"), rating = ordered(rating))
housing$Cont <- factor(housing$Cont, ordered = FALSE)

cases <- list(
  wine = list(rating ~ temp + contact, wine),
  housing = list(Sat ~ Infl + Type + Cont, housing),
  soup = list(SURENESS ~ PROD + DAY + GENDER, soup),
  anes96 = list(PID ~ selfLR + age + educ + income, anes96)
)
links <- c("logit", "probit", "cloglog", "loglog", "cauchit")
tight <- clm.control(gradTol = 1e-11, relTol = 1e-12, maxIter = 500, convergence = "silent")

# Slopes first and cutpoints last, as ordreg orders them.
from_clm <- function(m) {
  a <- length(m$alpha); p <- length(m$beta); k <- nrow(m$tJac)
  map <- rbind(cbind(matrix(0, p, a), diag(p)), cbind(m$tJac, matrix(0, k, p)))
  list(params = c(map %*% coef(m)), bse = sqrt(diag(map %*% vcov(m) %*% t(map))),
       llf = m$logLik, aic = AIC(m))
}
fit_clm <- function(case, ...) {
  d <- case[[2]]
  d$n <- if (is.null(d$Freq)) 1 else d$Freq
  do.call(clm, list(case[[1]], data = d, weights = d$n, control = tight, ...))
}
out <- list()
for (name in names(cases)) for (link in links) {
  case <- cases[[name]]
  for (structure in c("flexible", "equidistant", "symmetric"))
    out$clm[[name]][[link]][[structure]] <- from_clm(fit_clm(case, link = link, threshold = structure))
  d <- case[[2]]
  if (!is.null(d$Freq)) d <- d[rep(seq_len(nrow(d)), d$Freq), ]
  if (link != "cauchit") {
    m <- polr(case[[1]], d, method = if (link == "logit") "logistic" else link, control = list(reltol = 1e-15, maxit = 2000))
    out$polr[[name]][[link]] <- unname(c(coef(m), m$zeta))
  }
  # orm models P(Y >= j), so its intercepts change sign and its two extreme-value links swap.
  family <- switch(link, logit = "logistic", cloglog = "loglog", loglog = "cloglog", link)
  m <- do.call(orm, list(case[[1]], d, family = family, eps = 1e-10, gradtol = 1e-7, maxit = 200, minstepsize = 1e-8))
  if (isTRUE(m$fail)) next
  cuts <- seq_len(m$non.slopes)
  out$orm[[name]][[link]] <- list(params = unname(c(coef(m)[-cuts], -coef(m)[cuts])), llf = as.numeric(logLik(m)))
}

formula <- cases$anes96[[1]]
for (link in links) {
  out$offset[[link]] <- from_clm(clm(PID ~ age + educ + offset(shift), data = anes96, link = link, control = tight))
  if (link %in% c("loglog", "cauchit")) next  # sandwich lacks one, and clm cuts off the other's tails
  m <- clm(formula, data = anes96, link = link, control = tight)
  order <- c(names(m$beta), names(m$alpha))
  errors <- function(v) unname(sqrt(diag(v))[order])
  out$robust[[link]] <- errors(vcovCL(m, type = "HC0"))
  out$cluster[[link]] <- errors(vcovCL(m, cluster = anes96$psu, type = "HC0"))
}
design <- svydesign(~psu, strata = ~stratum, weights = ~w, data = anes96)
# svyolr's "cloglog" is the distribution that the others call "loglog".
methods <- c(logit = "logistic", probit = "probit", loglog = "cloglog")
for (link in names(methods)) {
  m <- svyolr(formula, design, method = methods[[link]], control = list(reltol = 1e-15, maxit = 2000))
  out$svyolr[[link]] <- list(params = unname(coef(m)), bse = unname(sqrt(diag(vcov(m)))))
}
m <- clm(rating ~ temp + contact, data = wine, control = tight)
p <- predict(m, data.frame(temp = "warm", contact = "no"), se.fit = TRUE, interval = TRUE)
out$predict <- lapply(p, c)
out$drop1 <- drop1(m, test = "Chisq")$LRT[-1]
write_json(out, "fit.json", digits = I(12), auto_unbox = TRUE)
