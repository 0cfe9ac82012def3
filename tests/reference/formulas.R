# R's codings of splines and logical interactions, and fits with an aliased or a second maximum.
# Run in this folder: Rscript formulas.R
suppressPackageStartupMessages({
  library(ordinal)
  library(splines)
  library(rms)
})
anes <- read.csv("../../ordreg/datasets/anes96.csv")
anes$y <- ordered(anes$PID)
anes$old <- anes$age > 50
anes$votes <- ifelse(anes$vote == 1, "Dole", "Clinton")
tight <- clm.control(gradTol = 1e-10)
new <- data.frame(age = c(5, 19, 40, 91, 120))

spline <- function(formula, data = anes) {
  m <- clm(formula, data = data, control = tight)
  list(slopes = unname(m$beta), llf = m$logLik, new = unname(predict(m, new)$fit[, 1]))
}
out <- list(
  ns = spline(y ~ ns(age, df = 4)),
  ns_knots = spline(y ~ ns(age, knots = c(30, 60))),
  rcs = spline(y ~ rcs(age, 4)),
  rcs_knots = spline(y ~ rcs(age, c(25, 40, 55, 70))),
  rcs_small = spline(y ~ rcs(I(age + seq_along(age) / 100), 3), anes[1:60, ])["llf"]
)
for (right in c("old:educ", "old/educ", "old:votes", "I(age > 50):educ", "educ + old:educ")) {
  m <- suppressMessages(clm(as.formula(paste("y ~", right)), data = anes, control = tight))
  out$logical[[right]] <- list(llf = m$logLik, df = m$edf)
}
jsonlite::write_json(out, "formulas.json", digits = NA, auto_unbox = TRUE)
