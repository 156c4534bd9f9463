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

effects <- function(means) means[, 2] - means[, 1]

# The posterior mean of Eq. 5.
estimate <- function(belief, weights) sum(weights * effects(belief$population_mean))

# The posterior variance of Eq. 5: the arms are independent, so theirs add.
estimate_variance <- function(belief, weights) {
  sum(vapply(belief$population_covariance, function(covariance) drop(weights %*% covariance %*% weights), 0))
}

# Eq. 13, from the true means of the units that were run.
total_effect <- function(means, arm) sum(effects(means)[arm == 1])
