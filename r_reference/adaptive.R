# AIPW in a bandit, as in docs/rules.md. Arms are 1 to K, and `e` has every arm's logged probability.

# Each unit's weight u, which thins every arm to the share of outcomes that the slowest has in the unit's period.
awaited_weights <- function(study) {
  assigned <- given_or(study$assigned, list(arm = study$arm, awaited = 0 * study$arm))
  period <- floor(20 * (seq_along(assigned$arm) - 1) / length(assigned$arm))
  share <- function(awaited) (sum(1 - awaited) + 0.25) / (length(awaited) + 0.25)
  r <- stats::ave(assigned$awaited, period, assigned$arm, FUN = share)
  (stats::ave(r, period, FUN = min) / r)[if (is.null(study$assigned)) TRUE else study$decision]
}

# The units that have an earlier one in every arm, with their residuals from the predictions `m` and their scores.
scored_units <- function(study, m) {
  e <- study[["e"]]
  taken <- diag(ncol(e))[study$arm, ]
  residual <- taken * (study$y - m)
  units <- list(taken = taken, e = e, residual = residual, score = m + residual / e, u = awaited_weights(study))
  units <- rows_of(units, -seq_len(unscored(study$arm)))
  units$u <- units$u * sum(units$u) / sum(units$u^2)
  units
}

unscored <- function(arm) max(match(unique(arm), arm))

# Each arm's mean score under the weights `h`, and each unit's influence on it.
weighted_scores <- function(units, h) {
  units$h <- proportions(h, 2)
  units$value <- colSums(units$h * units$score)
  units$influence <- units$h * sweep(units$score, 2, units$value)
  units
}

# With no covariates, a prediction is the arm's mean so far, and the weights are Hadad and others' (2021), sqrt(e).
plain_scores <- function(study) {
  taken <- diag(ncol(study[["e"]]))[study$arm, ]
  before <- function(values) apply(values, 2, cumsum) - values
  units <- scored_units(study, before(taken * study$y) / before(taken))
  weighted_scores(units, units$u * sqrt(units$e))
}

# With covariates, each epoch has a linear model of the units before it, and the weights are Zhan and others' (2021).
contextual_scores <- function(study) {
  n <- length(study$y)
  ends <- unscored(study$arm)
  while (max(ends) < n) ends <- c(ends, min(max(ends) + max(floor(0.15 * max(ends)), 2), n))
  scored <- (ends[1] + 1):n
  epoch <- findInterval(scored - 1, ends)
  m <- study[["e"]] * NA
  roots <- list()
  for (k in unique(epoch)) {
    past <- seq_len(ends[k])
    beliefs <- linear_beliefs(study$x[past, , drop = FALSE], study$arm[past], study$sign * study$y[past], study$x)
    m[scored[epoch == k], ] <- study$sign * beliefs$mean[scored[epoch == k], ]
    decision <- study$decision[ends[k] + 1]
    chances <- function(i) coin(bandit_chances(study, lapply(beliefs, `[`, i, TRUE), decision), study, decision)
    roots[[k]] <- sqrt(t(vapply(scored, chances, m[1, ])))
  }
  shares <- lapply(roots, `/`, total(Map(`*`, roots, tabulate(epoch))))
  units <- scored_units(study, m)
  u <- units$u / mean(units$u)
  units$h <- u * total(Map(function(share, k) share * (epoch == k), shares, seq_along(shares)))
  b <- units$h * sweep(units$score, 2, colMeans(u * units$score))
  units$value <- colMeans(u * units$score) + colSums(b)
  units$influence <- b - do.call(rbind, lapply(shares, function(share) colSums(share * b)))[epoch, , drop = FALSE]
  units
}

# Each arm's noise counts for at least what its probabilities lead one to expect, with room for unseen events.
adaptive_aipw <- function(units, contrast, binary) {
  s <- colSums(units$residual^2)
  n <- colSums(units$taken)
  event <- max(sum(units$residual^4) / sum(s) - 3 * sum(s) / sum(n), 0, na.rm = TRUE)
  noise <- (s + sqrt(s * event) + 1.5 * event + 2 * sum(s) / sum(n)) / (n + 2)
  if (binary) noise <- pmax(pmin((s + sqrt(s) + 1.5) / (n + 4), 0.25), s / pmax(n, 1))
  expected <- noise * colSums(units$h^2 / units$e)
  seen <- colSums((units$h * units$residual / units$e)^2)
  effective <- colSums(units$taken * units$u^2)^2 / colSums(units$taken * units$u^4)
  parts <- contrast^2 * pmax(expected, seen)
  list(
    value = sum(contrast * units$value), df = sum(parts)^2 / sum(parts^2 / pmax(effective, 1, na.rm = TRUE)),
    variance = sum((units$influence %*% contrast)^2) + sum(contrast^2 * pmax(expected - seen, 0))
  )
}

# The confidence sequence gives a unit the same weight in every arm. Its `n` is the effective sample size.
adaptive_sequence <- function(units, contrast, binary, contextual) {
  inflation <- drop((1 / units$e) %*% contrast^2) / (length(contrast) * sum(contrast^2))
  w <- if (contextual) units$u else units$u / sqrt(inflation)
  c(adaptive_aipw(weighted_scores(units, outer(w, contrast * 0 + 1)), contrast, binary), n = sum(w^2 * inflation))
}
