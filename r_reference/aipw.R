# The efficient AIPW of docs/specification/inference.md. `units` has each randomised unit's `x`, `arm`, `y` (NA if it is
# unknown), `weight`, `cost`, `cluster`, the `chance` to divide by, its `block`, and the `means` that the model predicts
# for it without its outcome.

# Each arm's expected outcome at each observation, had that one's cluster not been seen. An observation keeps the level
# of its source, in every arm.
held_out_means <- function(process, cluster) {
  precision <- chol2inv(process$factor)
  dual <- drop(precision %*% process$y)
  mean <- variance <- matrix(0, length(dual), length(process$prior$noise))
  cross <- lapply(whitened_cross(process, process$x), function(v) crossprod(process$factor, v))
  prior_mean <- process$prior$mean(process$x)
  posterior_variance <- arm_variances(process, process$x)
  for (out in split(seq_along(dual), cluster)) {
    error <- solve(precision[out, out], dual[out])
    without <- dual - precision[, out, drop = FALSE] %*% error
    moved <- do.call(cbind, lapply(cross, function(k) crossprod(k[, out, drop = FALSE], without)))
    mean[out, ] <- prior_mean[out, ] + moved + process$y[out] - error - moved[cbind(seq_along(out), process$arm[out])]
    lost <- function(k) colSums(k[, out, drop = FALSE] * precision[, out])^2 / diag(precision)[out]
    variance[out, ] <- posterior_variance[out, ] + vapply(cross, lost, numeric(length(out)))
  }
  if (process$binary) probit_moments(mean, variance)$mean else mean
}

# Each unit's block's level, by least squares, less the mean level of the assigned units with outcomes. A block with no
# outcomes has that mean level.
block_levels <- function(units) {
  known <- !is.na(units$y)
  blocks <- outer(units$block, setdiff(units$block[known], 0), `==`)
  design <- cbind(blocks, outer(units$arm, unique(units$arm[known]), `==`))
  levels <- qr.coef(qr(design[known, , drop = FALSE] + 0), units$y[known])[seq_len(ncol(blocks))]
  levels <- drop(blocks %*% replace(levels, is.na(levels), 0))
  own <- known & !is.na(units$order)
  (levels - sum(levels[own]) / max(sum(own), 1)) * units$block %in% units$block[known]
}

# The columns that vary, each with a mean of 0 and a variance of 1 among the units `basis`. A gap takes the mean.
unit_columns <- function(columns, basis = columns) {
  centred <- function(x) replace(x - each_row(colMeans(basis, na.rm = TRUE), x), is.na(x), 0)
  spread <- sqrt(colMeans(centred(basis)^2))
  varying <- which(spread > 1e-9 * apply(rbind(abs(basis), numeric(ncol(basis))), 2, max, na.rm = TRUE))
  (centred(columns) / each_row(spread, columns))[, varying, drop = FALSE]
}

# Each column, its steps at the quartiles, and with ten columns or fewer their squares and products.
candidate_terms <- function(columns) {
  linear <- unit_columns(columns)
  graded <- Filter(function(column) length(unique(stats::na.omit(column))) > 2, lapply(asplit(columns, 2), c))
  steps <- lapply(graded, function(column) outer(column, stats::quantile(column, 1:3 / 4, na.rm = TRUE), `>`))
  terms <- unit_columns(do.call(cbind, c(list(linear), steps, products_of(linear, 10))))
  bars <- ifelse(seq_len(ncol(terms)) <= ncol(linear), 2 * log(ncol(linear)) + 1, 2 * log(ncol(terms)) + 2)
  structure(terms, bars = bars)
}

# Forward selection of the terms that predict who is `seen` in each arm, or the residuals of those seen.
selected_terms <- function(terms, seen, residual, weight, cluster) {
  score <- function(targets, fixed, root) {
    taken <- qr(root * cbind(fixed, terms[, chosen]), tol = 1e-9)
    left <- qr.resid(taken, root * terms)
    apply(qr.resid(taken, root * targets), 2, function(target) {
      parts <- rowsum(left * target, cluster)
      ifelse(colSums(left^2) > 1e-9 * sum(weight) & sum(target^2) > 1e-18, colSums(parts)^2 / colSums(parts^2), 0)
    })
  }
  chosen <- integer()
  most <- min(min(colSums(rowsum(seen, cluster) > 0)) %/% 8 + 1, 20, ncol(terms))
  while (length(chosen) < most) {
    scaled <- cbind(residual / max(abs(residual), 1e-300))
    known <- rowSums(seen) > 0
    both <- c(score(seen, rep(1, nrow(seen)), sqrt(weight)), score(scaled, seen > 0, sqrt(weight) * known))
    evidence <- apply(matrix(both, ncol(terms)), 1, max, na.rm = TRUE) / attr(terms, "bars")
    if (max(evidence) <= 1) break
    chosen <- c(chosen, which.max(evidence >= max(evidence) * (1 - 1e-9)))
  }
  terms[, chosen, drop = FALSE]
}

# The intercept of a weighted ridge regression of one arm's residuals on the centred terms, with its variance.
calibrated <- function(terms, base, residual, weight, cluster) {
  design <- cbind(1, sweep(terms, 2, colSums(weight * terms) / sum(weight)))
  ridge <- diag(c(0, rep(sum(base^2) / sum(base) / 2, ncol(terms))), ncol(design))
  solver <- solve(crossprod(design, base * design) + ridge, t(base * design))
  g <- solver[1, ]
  room <- 1 - pmin(rowsum(cbind(rowSums(design * t(solver)), base / sum(base)), cluster), 0.9)
  shares <- rowsum(g^2, cluster)
  c(
    value = sum(g * residual),
    variance = sum(rowsum(g * (residual - design %*% solver %*% residual), cluster)^2 * room[, 2] / room[, 1]^2),
    df = max(sum(shares)^2 / sum(shares^2) * (1 - ncol(design) / sum(rowsum(base, cluster) > 0)), 1)
  )
}

rows_of <- function(units, rows) {
  lapply(units, function(column) if (is.matrix(column)) column[rows, , drop = FALSE] else column[rows])
}

# The least variance of an arm's mean, which allows for events that were not seen among its units `own`.
unseen_variance <- function(own, outcome) {
  followed <- function() max(sum(own$values[, 2] == 1 | own$values[, 1] >= outcome$horizon), 1)
  surviving <- function() arm_estimates$survival(own$values, own$weight * 0 + 1, outcome$horizon)
  switch(outcome$kind,
    risk = 2 / (length(own$y) + 2)^2,
    rate = 1 / sum(ifelse(own$values[, 2] > 0, own$values[, 2], 1))^2,
    survival = 1 / followed()^2,
    "restricted mean" = (outcome$horizon * surviving() / followed())^2,
    0
  )
}

# In a cluster trial, an arm's `mean` may go only part of the way from its plain mean to its outermost clusters' means.
within_clusters <- function(mean, own, allowed) {
  plain <- stats::weighted.mean(own$y, own$weight)
  clusters <- rowsum(own$weight * own$y, own$cluster) / rowsum(own$weight, own$cluster)
  ends <- plain + (1 - 4 / max(length(clusters), 8)) * (pmin(pmax(range(clusters), allowed[1]), allowed[2]) - plain)
  min(max(mean, ends[1]), ends[2])
}

# The estimator, as a function of the arms' coefficients. `outcome` has its `kind`, its `range` and any `horizon`.
efficient_aipw <- function(units, tuned, outcome, clustered) {
  kept <- units$weight > 0
  u <- rows_of(units, kept)
  known <- !is.na(u$y)
  weight <- u$weight / mean(u$weight)
  seen <- diag(ncol(u$means))[u$arm, ] * known / u$chance
  arms <- which(colSums(rowsum(seen, u$cluster) > 0) >= 2)
  residual <- ifelse(known, u$y - u$means[cbind(seq_along(known), u$arm)], 0)
  timing <- cbind(seq_along(known), outer(u$block, sort(unique(u$block))[-1], `==`)) * ifelse(known, 1, NA)
  terms <- candidate_terms(cbind(u$x, is.na(u$x), timing, u$cost, weight))
  terms <- selected_terms(terms, seen[, arms], residual, weight, u$cluster)
  by_arm <- sapply(arms, function(a) calibrated(terms, weight * seen[, a], residual, weight, u$cluster))
  own <- lapply(arms, function(a) rows_of(u, seen[, a] > 0))
  unbounded <- colMeans(weight * u$means)[arms] + by_arm["value", ]
  means <- if (clustered) mapply(within_clusters, unbounded, own, list(outcome$range)) else unbounded
  variances <- pmax(by_arm["variance", ] + (means - unbounded)^2, vapply(own, unseen_variance, 0, outcome))
  function(contrast) {
    parts <- contrast[arms]^2 * variances
    list(
      value = sum(contrast[arms] * means), variance = sum(parts) / (1 - min(tuned, 0.6)),
      df = sum(parts)^2 / sum(parts^2 / by_arm["df", ]), n = sum(!is.na(units$y))
    )
  }
}

# The confidence sequence's 95% half-width: the t at which the normal mixture over effect sizes reaches 20.
sequence_reach <- function(found) {
  shrunk <- 12.5 / (found$n + 12.5)
  d <- found$df
  excess <- function(t) log(shrunk) / 2 + (d + 1) / 2 * log((d + t^2) / (d + shrunk * t^2)) - log(20)
  if (excess(1e8) < 0) Inf else stats::uniroot(excess, c(0, 1e8), tol = 1e-13)$root * sqrt(found$variance)
}
