# The model's estimate, and its widened interval.

# `fit` has the `process`, its `sample`, and `tuned`: the effective hyperparameters per outcome, or NULL if they were
# fixed. `fitted_means` says that each arm's mean was fitted and then taken as known.
model_effects <- function(fit, everyone, few) {
  means <- drop(everyone$weights %*% linearised(fit$process, everyone$x)$mean)
  slopes <- linearised(fit$process, few$x)$gain * few$weights
  function(contrast) model_effect(fit, contrast, sum(contrast * means), few$x, slopes * each_row(contrast, slopes))
}

# The estimate `value` moves as sum_k sum_a u[k, a] f_a(points[k]) does.
model_effect <- function(fit, contrast, value, points, u) {
  process <- fit$process
  seen <- whiten(process, with_target(process$prior, process$x, process$arm, points, u))
  variance <- target_prior_variance(process$prior, points, u) - sum(seen^2)
  if (fit$fitted_means) {
    arms <- whiten(process, diag(length(contrast))[process$arm, ])
    moved <- arms %*% solve(crossprod(arms), colSums(u) - crossprod(arms, seen))
    variance <- variance + sum(moved^2)
    seen <- seen + moved
  }
  if (process$binary) variance <- max(variance, sum(contrast^2 / (tabulate(process$arm, length(contrast)) + 2)^2))
  widened(fit, value, variance, drop(backsolve(process$factor, seen)))
}

# The joint model's variance is the squared error to be expected over the effect's variation, in `fit$varied`.
unit_effect <- function(fit, contrast, x) {
  here <- linearised(fit$process, x)
  evidence <- errors <- NULL
  for (varied in fit$varied) {
    there <- linearised(varied$process, x)
    shift <- (there$mean - here$mean) %*% contrast
    errors <- cbind(errors, latent_variance(varied$process, x, there$gain * each_row(contrast, x)) + shift^2)
    factor <- chol(varied$process$covariance + diag(fit$process$noise))
    evidence <- c(evidence, 2 * log(varied$times) + log_density(fit$process$y, factor))
    if (evidence[length(evidence)] < max(evidence) - 15) break
  }
  variance <- drop(errors %*% proportions(exp(evidence - max(evidence))))
  if (fit$fitted_means) {
    arms <- whiten(fit$process, diag(length(contrast))[fit$process$arm, ])
    left <- contrast - crossprod(arms, total(Map(`*`, whitened_cross(fit$process, x), contrast)))
    variance <- variance + colSums(left * solve(crossprod(arms), left))
  }
  widened(fit, drop(here$mean %*% contrast), variance, contrast[fit$process$arm])
}

# `influence` holds each outcome's weight a_i in the estimate.
widened <- function(fit, value, variance, influence) {
  n <- length(influence)
  if (is.null(fit$tuned)) {
    return(list(value = value, variance = variance, df = Inf))
  }
  out_of_sample <- function(p) (1 + min(p, 0.6)) / (1 - min(p, 0.6))
  if (fit$process$binary) {
    return(list(value = value, variance = variance * out_of_sample(fit$tuned), df = max(n / 3, 3)))
  }
  errors <- left_out(fit$process)
  terms <- (influence * errors$error)^2
  df <- max(sum(terms)^2 / sum(terms^2), 3)
  surprise <- max(sum(terms) / sum(influence^2 * errors$variance), 1)
  list(
    value = value, variance = variance * surprise * out_of_sample(fit$tuned * max(n / (3 * df), 1)),
    df = min(df, n - length(fit$process$prior$noise))
  )
}

# A 95% interval, within the `bounds` that the contrast cannot pass.
as_interval <- function(found, bounds, reach = stats::qt(0.975, found$df) * sqrt(found$variance)) {
  within <- function(values) pmin(pmax(values, bounds[1]), bounds[2])
  value <- within(found$value)
  se <- sqrt(found$variance)
  p <- 2 * stats::pt(-abs(value) / se, found$df)
  cbind(value = value, se = se, lower = within(value - reach), upper = within(value + reach), df = found$df, p = p)
}

# The difference in means or ANCOVA, with Bell and McCaffrey's variance and degrees of freedom. That is CR2, or HC2
# where each unit is its own cluster.
least_squares <- function(x, arm, y, cluster, contrast) {
  design <- cbind(diag(length(contrast))[arm, ], x)
  pivoted <- qr(design)
  design <- design[, sort(pivoted$pivot[seq_len(pivoted$rank)]), drop = FALSE]
  solver <- qr.coef(qr(design), diag(length(y)))
  weights <- drop(contrast %*% solver[seq_along(contrast), ])
  leaves <- diag(length(y)) - design %*% solver
  for (own in split(seq_along(y), cluster)) {
    block <- eigen(leaves[own, own], symmetric = TRUE)
    root <- ifelse(block$values > 1e-9, abs(block$values)^-0.5, 0)
    weights[own] <- block$vectors %*% (root * crossprod(block$vectors, weights[own]))
  }
  gram <- rowsum(t(rowsum(weights * leaves, cluster)) * weights, cluster)
  list(
    value = sum(contrast * (solver %*% y)[seq_along(contrast)]),
    variance = sum(rowsum(weights * leaves %*% y, cluster)^2), df = sum(diag(gram))^2 / sum(gram^2)
  )
}
