# Laplace fits with slopes, nested and crossed groups, by ordinal::clmm and lme4::glmer.
# Writes mixed_terms.json beside this file.
suppressMessages({library(ordinal); library(lme4); library(jsonlite)})
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))

components <- function(m) {
  parts <- VarCorr(m)
  list(
    sd = sort(unname(unlist(lapply(parts, attr, "stddev")))),
    cor = unname(unlist(lapply(parts, function(v) attr(v, "correlation")[lower.tri(v)])))
  )
}

by_clmm <- function(formula, data, ...) {
  tight <- clmm.control(gradTol = 1e-7, rel.tol = 1e-13)
  m <- suppressWarnings(clmm(formula, data, control = tight, ...))
  errors <- sqrt(diag(vcov(m)))
  c(components(m), list(
    slopes = unname(m$beta), thresholds = as.numeric(m$Theta), llf = m$logLik,
    slope_errors = unname(errors[names(m$beta)])
  ))
}

by_glmer <- function(formula, data) {
  tight <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-9))
  m <- glmer(formula, data, binomial, control = tight)
  effects <- as.data.frame(ranef(m))
  effects <- effects[effects$grpvar == "id", ]
  c(components(m), list(
    slopes = unname(fixef(m)[-1]), thresholds = -unname(fixef(m)[1]), llf = as.numeric(logLik(m)),
    slope_errors = unname(sqrt(diag(as.matrix(vcov(m))))[-1]),
    modes = effects$condval, spreads = effects$condsd
  ))
}

# The first 80 respondents of the verbal aggression survey.
verbal <- droplevels(subset(VerbAgg, as.integer(id) <= 80))
verbal$want <- as.numeric(verbal$mode == "want")
verbal$self <- as.numeric(verbal$situ == "self")

out <- list(
  "soup nested" = by_clmm(SURENESS ~ PROD + (1 | RESP) + (1 | RESP:PROD), soup, link = "probit"),
  "soup slope" = by_clmm(SURENESS ~ PROD + (1 + PROD | RESP), soup),
  "verbal crossed" = by_clmm(resp ~ Anger + want + (1 | id) + (1 | item), verbal),
  "verbal crossed slope" = by_clmm(resp ~ Anger + want + (1 + want | id) + (1 | item), verbal,
                                   link = "probit"),
  "binary crossed" = by_glmer(r2 ~ want + self + (1 | id) + (1 | item), verbal),
  "binary independent" = by_glmer(r2 ~ want + self + (want + self || id), verbal),
  "binary nested" = by_glmer(r2 ~ want + self + (1 | id / btype), verbal)
)
write_json(out, file.path(here, "mixed_terms.json"), digits = 9, auto_unbox = TRUE)
