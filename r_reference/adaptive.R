# AIPW in a bandit, as in docs/specification/bandits.md. Arms are 1 to K, and `e` has every arm's logged probability.

# Each assigned unit's weight u, which thins every arm to the share of outcomes that the slowest has in its period.
awaited_weights <- function(arm, awaited, arms) {
  period <- floor(20 * (seq_along(arm) - 1) / length(arm))
  r <- rep(1, arms)
  u <- numeric(length(arm))
  for (own in split(seq_along(arm), period)) {
    r <- (tabulate(arm[own][awaited[own] == 0], arms) + r / 4) / (tabulate(arm[own], arms) + 1 / 4)
    u[own] <- min(r) / r[arm[own]]
  }
  u
}

# The units that have an earlier one in every arm, with their scores and their weights (Hadad and others, 2021). Each
# epoch takes its predictions from a linear model of the units before it, and its weight from the epoch before it.
scored_units <- function(study) {
  e <- study[["e"]]
  n <- length(study$y)
  ends <- max(match(unique(study$arm), study$arm))
  while (max(ends) < n) ends <- c(ends, min(max(ends) + max(floor(0.15 * max(ends)), 2), n))
  epoch <- findInterval(seq_len(n) - 1, ends)
  x <- cbind(study$x, study$decision)
  m <- e * NA
  v <- rep(NA, n)
  for (k in seq_len(max(epoch))) {
    past <- rows_of(list(x = x, arm = study$arm, y = study$y), epoch < k)
    m[epoch == k, ] <- linear_beliefs(past$x, past$arm, past$y, x[epoch == k, , drop = FALSE])$mean
    v[epoch == k] <- mean(1 / e[epoch == k - 1, ]) / ncol(e)
  }
  taken <- diag(ncol(e))[study$arm, ]
  residual <- taken * (study$y - m)
  u <- if (is.null(study$assigned)) {
    rep(1, n)
  } else {
    awaited_weights(study$assigned$arm, study$assigned$awaited, ncol(e))[study$decision]
  }
  units <- rows_of(list(taken = taken, e = e, residual = residual, score = m + residual / e, u = u, v = v), epoch > 0)
  units$w <- units$u * sum(units$u) / sum(units$u^2) / sqrt(units$v)
  units
}

# Each arm's noise counts for at least what its probabilities lead one to expect, with room for unseen events.
adaptive_aipw <- function(units, contrast, binary) {
  h <- proportions(units$w)
  score <- drop(units$score %*% contrast)
  s <- colSums(units$residual^2)
  n <- colSums(units$taken)
  event <- max(sum(units$residual^4) / sum(s) - 3 * sum(s) / sum(n), 0, na.rm = TRUE)
  noise <- (s + sqrt(s * event) + 1.5 * event + 2 * sum(s) / sum(n)) / (n + 2)
  if (binary) noise <- pmax(pmin((s + sqrt(s) + 1.5) / (n + 4), 0.25), s / pmax(n, 1))
  expected <- noise * colSums(h^2 / units$e)
  seen <- colSums((h * units$residual / units$e)^2)
  effective <- colSums(units$taken * units$u^2)^2 / colSums(units$taken * units$u^4)
  parts <- contrast^2 * pmax(expected, seen)
  list(
    value = sum(h * score), df = sum(parts)^2 / sum(parts^2 / pmax(effective, 1, na.rm = TRUE)),
    variance = sum((h * (score - sum(h * score)))^2) + sum(contrast^2 * pmax(expected - seen, 0)),
    # The confidence sequence's effective sample size.
    n = sum(units$w^2 * (1 / units$e) %*% contrast^2) / (length(contrast) * sum(contrast^2))
  )
}
