# What established packages make of one trial. `d` has the arm `z`, a covariate `x`, a `region` and a `school`, and the
# outcomes `y`, `raised`, `yes`, `count` (over `exposure`), `level`, and `time` (with `event`).
# Each answer is an estimate, a standard error and perhaps degrees of freedom. A ratio is given as its logarithm.

by_estimatr <- function(d) {
  d <- as.data.frame(d)
  fit <- function(formula, clusters) {
    found <- estimatr::lm_robust(formula, d, clusters = clusters, se_type = "CR2")
    c(found$coefficients[["z"]], found$std.error[["z"]], found$df[["z"]])
  }
  # With each unit as its own cluster, CR2 is HC2 with Bell and McCaffrey's degrees of freedom.
  alone <- seq_len(nrow(d))
  list(
    difference = fit(y ~ z, alone), ancova = fit(y ~ z + x, alone), strata = fit(y ~ z + x + factor(region), alone),
    "difference, clusters" = fit(y ~ z, d$school), "ancova, clusters" = fit(y ~ z + x, d$school)
  )
}

by_marginaleffects <- function(d) {
  d <- as.data.frame(d)
  compare <- function(model, comparison, vcov) {
    found <- marginaleffects::avg_comparisons(
      model,
      variables = "z", comparison = comparison, vcov = vcov, numderiv = "richardson"
    )
    c(found$estimate, found$std.error)
  }
  risks <- stats::glm(yes ~ z, stats::binomial, d, epsilon = 1e-14)
  rates <- stats::glm(count ~ z + offset(log(exposure)), stats::poisson, d, epsilon = 1e-14)
  list(
    "mean ratio" = compare(stats::lm(raised ~ z, d), "lnratioavg", "HC2"),
    "adjusted mean ratio" = compare(stats::lm(raised ~ z + x, d), "lnratioavg", "HC2"),
    # Our standard errors for a binary outcome allow for unseen events, so they are larger by design.
    "risk ratio" = compare(risks, "lnratioavg", "HC2")[1], "odds ratio" = compare(risks, "lnoravg", "HC2")[1],
    "rate ratio" = compare(rates, "lnratioavg", "HC0")
  )
}

by_survival <- function(d, horizon) {
  d <- as.data.frame(d)
  curves <- survival::survfit(survival::Surv(time, event) ~ z, d)
  means <- summary(curves, rmean = horizon)$table
  at <- summary(curves, times = horizon)
  cox <- survival::coxph(survival::Surv(time, event) ~ z, d, robust = TRUE, eps = 1e-11)
  pairs <- survival::concordance(z ~ level, d)
  list(
    "restricted mean" = c(diff(means[, "rmean"]), sqrt(sum(means[, "se(rmean)"]^2))),
    survival = c(diff(at$surv), sqrt(sum(at$std.err^2))),
    "hazard ratio" = c(cox$coefficients, sqrt(cox$var)),
    "net benefit" = c(2 * pairs$concordance - 1, 2 * sqrt(pairs$var)),
    "log-rank" = stats::pchisq(survival::survdiff(survival::Surv(time, event) ~ z, d)$chisq, 1, lower.tail = FALSE)
  )
}

# The standard error is the sandwich's. A unit's influence is found by moving its weight, once for each cell.
by_ordinal <- function(d) {
  cells <- as.data.frame(table(level = d$level, z = d$z))
  cells <- cells[cells$Freq > 0, ]
  fit <- function(w) {
    control <- ordinal::clm.control(gradTol = 1e-11, relTol = 1e-11, convergence = "silent")
    ordinal::clm(level ~ z, data = cbind(cells, w), weights = w, control = control)$beta[[1]]
  }
  influence <- apply(1e-3 * diag(nrow(cells)), 1, function(h) fit(cells$Freq + h) - fit(cells$Freq - h)) / 2e-3
  list("ordinal odds ratio" = c(fit(cells$Freq), sqrt(sum(cells$Freq * influence^2))))
}

by_rpact <- function(times) {
  design <- suppressMessages(rpact::getDesignGroupSequential(
    informationRates = times, typeOfDesign = "asOF", typeBetaSpending = "bsOF", beta = 0.1, bindingFutility = FALSE
  ))
  sizes <- rpact::getDesignCharacteristics(design)
  list(
    "efficacy bounds" = design$criticalValues, "futility bounds" = design$futilityBounds,
    "sizes with looks" = c(sizes$inflationFactor, sizes$averageSampleNumber1, sizes$averageSampleNumber0)
  )
}

# The stagewise interval and median-unbiased estimate of the mean of Z, after `z` at the first two looks.
rpact_stagewise <- function(times, z) {
  n <- 10000 * times[1:2]
  found <- rpact::getFinalConfidenceInterval(
    rpact::getDesignGroupSequential(informationRates = times, typeOfDesign = "asOF"),
    rpact::getDataset(overallN = n, overallMeans = z / sqrt(n), overallStDevs = c(1, 1)),
    normalApproximation = TRUE
  )
  sort(c(found$finalConfidenceInterval, found$medianUnbiased)) * sqrt(n[2])
}
