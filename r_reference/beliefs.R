# A bandit's beliefs and the chances that follow from them, as in docs/specification/bandits.md. Arms are 1 to K. A
# belief has each arm's `mean` and `sd`, and higher is better.

# With no covariates, from the outcomes in the order in which they were told. `plain` asks for the lecture's variance.
arm_beliefs <- function(arm, y, sign, binary, plain) {
  by_arm <- split(y, arm)
  n <- lengths(by_arm)
  if (binary && !plain) {
    good <- vapply(by_arm, function(own) sum(own == (sign > 0)), 0)
    mean <- (1 + good) / (2 + n)
    return(list(mean = mean, sd = sqrt(mean * (1 - mean) / (n + 3)), counts = cbind(good, n - good)))
  }
  # Welford's update says what each outcome adds to its arm's sum of squares.
  added <- lapply(by_arm, function(own) {
    k <- seq_along(own[-1])
    (own[-1] - cumsum(own)[k] / k)^2 * k / (k + 1)
  })
  squares <- vapply(added, sum, 0)
  prior <- max(2 * stats::var(y), (sum(unlist(added)^1.5) / sum(squares))^2, na.rm = TRUE)
  variance <- if (plain) squares / (n - 1) else (squares + prior) / (n + 1)
  list(mean = sign * vapply(by_arm, mean, 0), sd = sqrt(variance / n))
}

# A ridge regression in each of some groups of centred `x` and `y`, with the penalty that their likelihood favours.
ridge_fit <- function(groups, df) {
  p <- ncol(groups[[1]]$x)
  spectra <- lapply(groups, function(own) {
    axes <- if (p > 0) eigen(crossprod(own$x), symmetric = TRUE) else list(values = numeric(), vectors = diag(0))
    c(axes, list(along = drop(crossprod(own$x %*% axes$vectors, own$y)), squares = sum(own$y^2)))
  })
  left <- function(penalty) vapply(spectra, function(own) own$squares - sum(own$along^2 / (own$values + penalty)), 0)
  values <- unlist(lapply(spectra, `[[`, "values"))
  criterion <- function(penalty) {
    df * log(max(sum(left(penalty)), 1e-300)) + sum(log1p(values / penalty)) - log(penalty) / 2
  }
  penalties <- max(p, 1) / 10^seq(-1, 5, length.out = 25)
  penalty <- penalties[which.min(vapply(penalties, criterion, 0))]
  inverses <- lapply(spectra, function(own) own$vectors %*% (t(own$vectors) / (own$values + penalty)))
  slopes <- Map(function(own, inverse) inverse %*% crossprod(own$x, own$y), groups, inverses)
  list(slopes = slopes, inverses = inverses, left = left(penalty))
}

# The linear model's beliefs, with a row for each of the `newcomers`.
linear_beliefs <- function(x, arm, y, newcomers) {
  z <- features(x)
  n <- tabulate(arm)
  centres <- rowsum(z, arm) / n
  means <- drop(rowsum(y, arm)) / n
  within <- list(x = z - centres[arm, , drop = FALSE], y = y - means[arm])
  df <- length(y) - length(n)
  shared <- ridge_fit(list(within), df)$slopes[[1]]
  within$y <- within$y - drop(within$x %*% shared)
  own <- ridge_fit(lapply(seq_along(n), function(a) rows_of(within, arm == a)), df)
  pooled <- (sum(own$left) + mean((means - mean(means))^2)) / (df + 1)
  new <- features(newcomers, x)
  by_arm <- function(f) do.call(cbind, lapply(seq_along(n), function(a) f(a, new - each_row(centres[a, ], new))))
  list(
    mean = by_arm(function(a, z) means[a] + z %*% (shared + own$slopes[[a]])),
    sd = by_arm(function(a, z) {
      sqrt((own$left[a] + 2 * pooled) / (n[a] + 1) * (1 / n[a] + rowSums(z %*% own$inverses[[a]] * z)))
    })
  )
}

# A Gaussian process's belief at the one point `x`. Each arm's `sd` leaves out what it shares with the others.
process_beliefs <- function(process, x, sign) {
  here <- linearised(process, x)
  arms <- length(here$mean)
  x <- x[rep(1, arms), , drop = FALSE]
  seen <- whitened_sums(process, x, diag(arms))
  moved <- diag(arms) * each_row(here$gain, x)
  covariance <- moved %*% (prior_covariance(process$prior, x, seq_len(arms)) - tcrossprod(seen)) %*% t(moved)
  own <- diag(covariance) - (rowSums(covariance) - diag(covariance)) / (arms - 1)
  centre <- diag(arms) - 1 / arms
  list(mean = sign * drop(here$mean), sd = sqrt(pmax(own, 0)), covariance = centre %*% covariance %*% centre)
}

# The chance that each arm's draw from its belief, widened by `alpha`, is the highest.
chance_highest <- function(belief, alpha) {
  arms <- seq_along(belief$mean)
  if (length(arms) == 2 && is.null(belief$counts)) {
    apart <- sqrt(sum(c(1, -1, -1, 1) * given_or(belief$covariance, diag(belief$sd^2))))
    return(stats::pnorm(c(-1, 1) * diff(belief$mean) / (alpha * apart)))
  }
  if (!is.null(belief$covariance)) {
    # Roberts's evenly spread points stand for the draws, so that the user's random numbers are left alone.
    base <- root_of(function(x) x^(length(arms) + 1) - x - 1, 1, 2)
    axes <- eigen(belief$covariance, symmetric = TRUE)
    normal <- stats::qnorm((0.5 + outer(base^-arms, 1:20000)) %% 1)
    draws <- belief$mean + alpha * axes$vectors %*% (sqrt(pmax(axes$values, 0)) * normal)
    return(proportions(tabulate(max.col(t(draws), "first"), length(arms))))
  }
  # The integral of the other arms' distribution functions against one's own, on a grid of every arm's quantiles.
  law <- if (is.null(belief$counts)) c(stats::qnorm, stats::pnorm) else c(stats::qbeta, stats::pbeta)
  shape <- if (is.null(belief$counts)) cbind(belief$mean, alpha * belief$sd) else 1 + belief$counts / alpha^2
  grid <- sort(sapply(arms, function(a) law[[1]](stats::pnorm(-120:120 / 20), shape[a, 1], shape[a, 2])))
  below <- sapply(arms, function(a) law[[2]](grid, shape[a, 1], shape[a, 2]))
  middle <- asplit(below[-1, ] - diff(below) / 2, 2)
  proportions(vapply(arms, function(a) sum(diff(below[, a]) * Reduce(`*`, middle[-a])), 0))
}

# A `design`'s chances at decision `t`, before the floor. `told` is the share of each arm's outcomes that have come.
bandit_chances <- function(design, belief, t, told = 1) {
  switch(design$method,
    thompson = chance_highest(belief, given_or(design$alpha, 1)),
    exploration = {
      p <- chance_highest(belief, given_or(design$alpha, 1))
      others <- vapply(seq_along(p), function(a) sum(p[-a]), 0)
      structure(if (sum(p * others) > 0) proportions(p * others) else p, divisor = sum(p * others))
    },
    ucb = favouring(belief$mean + given_or(design$alpha, stats::qnorm(1 - 1 / (t + 1))) * belief$sd * sqrt(told)),
    "epsilon-greedy" = design$epsilon / length(belief$mean) + (1 - design$epsilon) * favouring(belief$mean),
    uniform = favouring(0 * belief$mean),
    stop("Unknown method: ", design$method)
  )
}
