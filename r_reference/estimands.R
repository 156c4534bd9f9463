# What a study estimates.

# Table 2, scaled to sum to one as Eq. 5 does. `e` is the population's propensity.
estimand_weights <- function(estimand, e, trim = 0.1) {
  weights <- switch(estimand,
    ate = rep(1, length(e)),
    atte = e,
    ato = e * (1 - e),
    truncated = as.numeric(trim < e & e < 1 - trim),
    matching = pmin(e, 1 - e),
    stop("Unknown estimand: ", estimand)
  )
  weights / sum(weights)
}

# The chance of the second arm at `x`, at the posterior mode of a logistic regression on the units `fitted`.
propensities <- function(fitted, x) {
  if (length(unique(fitted$arm)) < 2) {
    return(rep(0.5, nrow(x)))
  }
  terms <- function(x) {
    z <- standardised(x, basis = fitted$x, beyond = 3)
    cbind(1, z, do.call(cbind, products_of(z, 6)))
  }
  design <- terms(fitted$x)
  d <- ncol(standardised(fitted$x))
  precision <- rep(c(1 / 6, max(d / 4, 1), 10), c(1, d, ncol(design) - d - 1))
  objective <- function(b) {
    sum(stats::plogis((2 * fitted$arm - 3) * design %*% b, log.p = TRUE)) - sum(precision * b^2) / 2
  }
  b <- 0 * precision
  for (iteration in 1:100) {
    e <- stats::plogis(drop(design %*% b))
    hessian <- crossprod(design, e * (1 - e) * design) + diag(precision, length(b))
    step <- drop(solve(hessian, crossprod(design, fitted$arm - 1 - e) - precision * b))
    while (objective(b + step) < objective(b) - 1e-9) step <- step / 2
    b <- b + step
    if (max(abs(step)) < 1e-10) break
  }
  stats::plogis(drop(terms(x) %*% b))
}

# Each column times itself and each later one, unless there are more than `most` columns.
products_of <- function(z, most) {
  lapply(seq_len(ncol(z) * (ncol(z) <= most)), function(j) z[, j] * z[, j:ncol(z), drop = FALSE])
}

# The units' known propensities, or else their estimated ones. The average effect needs none.
propensities_of <- function(weighting) {
  unknown <- weighting$weight * NA
  given_or(weighting[["e"]], if (is.null(weighting$x)) unknown else propensities(weighting$fitted, weighting$x))
}

# The estimand's weights, times the user's own.
study_weights <- function(weighting) {
  proportions(estimand_weights(weighting$estimand, propensities_of(weighting), weighting$trim) * weighting$weight)
}

# The weights of pseudo-outcomes. Where units chose their arms, they are divided by the chance of the unit's own.
pseudo_weights <- function(weighting, arm, assigned) {
  if (is.null(weighting)) {
    return(arm * 0 + 1)
  }
  e <- propensities_of(weighting)
  (study_weights(weighting) * length(arm) + 1e-6) / if (assigned) 1 else pmax(ifelse(arm == 2, e, 1 - e), 0.02)
}

effects <- function(means) means[, 2] - means[, 1]

# The posterior mean of Eq. 5.
estimate <- function(belief, weights) sum(weights * effects(belief$population_mean))

# The posterior variance of Eq. 5: the arms are independent, so theirs add.
estimate_variance <- function(belief, weights) {
  sum(vapply(belief$population_covariance, function(covariance) drop(weights %*% covariance %*% weights), 0))
}

# Eq. 13, from the true means of the units that were run.
total_effect <- function(means, arm) sum(effects(means)[arm == 1])
