# R's side of real_data.py, which runs it. It answers each case in a folder that has no answer yet.
suppressMessages({ library(jsonlite); library(VGAM); library(lavaan) })

standardized <- function(d) {  # no likelihood depends on the units, but R's searches do
  for (name in grep("^x", names(d), value = TRUE))
    if (is.numeric(d[[name]])) d[[name]] <- drop(scale(d[[name]]))
  d
}

# Each peer gives the height that it reached, and its largest estimate.
by_vgam <- function(m) c(logLik(m), max(abs(coef(m))))
by_clmm <- function(f, d) {
  m <- ordinal::clmm(f, data = transform(d, y = ordered(y), g = factor(g), h = factor(h)), Hess = FALSE)
  c(m$logLik, max(abs(m$optRes$par)))
}
by_orm <- function(f, d, low, high) {
  d$y <- rms::Ocens(low, replace(high, is.na(high), Inf))
  m <- rms::orm(update(f, y ~ .), d, eps = 1e-8, maxit = 100)
  c(-tail(m$deviance, 1) / 2, max(abs(coef(m))))
}
by_lavaan <- function(entry, d, ...) {
  items <- names(d)[sapply(d, function(v) length(unique(v)) <= 7)]
  m <- do.call(entry, list(
    data = d, ordered = items, estimator = "DWLS", se = "none", baseline = FALSE,
    optim.attempts = 1, control = list(iter.max = 200), ...
  ))
  stopifnot(lavInspect(m, "converged"))
  if (!lavInspect(m, "post.check")) warning("improper")
  c(-lavInspect(m, "test")[[1]]$stat / 2, max(abs(lavaan::coef(m))))
}

peers <- list(
  adjacent = function(f, d) by_vgam(vglm(update(f, ordered(y) ~ .), acat(parallel = TRUE), d)),
  continuation = function(f, d) by_vgam(vglm(update(f, ordered(y) ~ .), sratio(parallel = TRUE), d)),
  stereotype = function(f, d) by_vgam(rrvglm(update(f, factor(y) ~ .), multinomial, d, maxit = 100)),
  slopes = by_clmm, nested = by_clmm, crossed = by_clmm,
  right = function(f, d) by_orm(f, d, d$low, d$high),
  left = function(f, d) by_orm(f, d, -d$high, -d$low),  # the logit is symmetric
  intervals = function(f, d) {  # orm needs icenReg for these, so optim climbs the plain likelihood
    x <- model.matrix(update(f, NULL ~ .), d)[, -1, drop = FALSE]
    k <- max(d$high)
    llf <- function(p) {
      cuts <- c(-Inf, cumsum(c(p[1], p[2:k]^2)), Inf)
      eta <- drop(x %*% p[-(1:k)])
      sum(log(plogis(cuts[d$high + 2] - eta) - plogis(cuts[d$low + 1] - eta)))
    }
    start <- c(-2, rep(sqrt(4 / k), k - 1), rep(0, ncol(x)))
    m <- optim(start, llf, method = "BFGS", control = list(fnscale = -nrow(d), reltol = 1e-12, maxit = 300))
    c(m$value, max(abs(m$par)))
  },
  sem = function(f, d) by_lavaan("cfa", d, model = f, std.lv = TRUE),
  efa = function(f, d) by_lavaan("efa", d, nfactors = 2, rotation = "none", output = "lavaan")
)

for (path in list.files(commandArgs(TRUE), "[.]case$", full.names = TRUE)) {
  if (file.exists(target <- sub("case$", "answer", path))) next
  case <- read_json(path, simplifyVector = TRUE)
  f <- if (case$kind %in% c("sem", "efa")) case$model else as.formula(case$model)
  said <- character()
  set.seed(1)
  setTimeLimit(cpu = if (case$kind == "stereotype") 2 else 8, transient = TRUE)
  found <- tryCatch(
    withCallingHandlers(
      peers[[case$kind]](f, standardized(as.data.frame(case$data))),
      warning = function(w) { said <<- c(said, conditionMessage(w)); invokeRestart("muffleWarning") }
    ),
    error = function(e) { said <<- conditionMessage(e); c(NA, NA) }
  )
  setTimeLimit()
  answer <- list(height = found[[1]], largest = found[[2]], said = paste(unique(said), collapse = "; "))
  write_json(answer, target, digits = NA, auto_unbox = TRUE, na = "null")
}
