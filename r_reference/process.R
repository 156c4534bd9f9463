# A Gaussian process over covariates and arms 1 to K, in base R. The equations are those of docs/specification/model.md.
#
# A `prior` has `kernels(x, y)`, a list of matrices k_j; `couplings`, a list of K by K matrices B_j; and `mean(x)` and
# `noise` for each arm. It may have `further(sample)`, a covariance of the outcomes that enters no prediction.
# A `sample` has `x`, `arm`, `y` and `source`; a binary one also has its Gaussian `sites`.

total <- function(parts) Reduce(`+`, parts)

in_blocks <- function(x, f) {
  do.call(rbind, lapply(split(seq_len(nrow(x)), seq_len(nrow(x)) %/% 256), function(rows) f(x[rows, , drop = FALSE])))
}

prior_covariance <- function(prior, x, a, y = x, b = a) {
  total(Map(function(k, coupling) k * coupling[a, b, drop = FALSE], prior$kernels(x, y), prior$couplings))
}

# A column for the level of each source but 0, less its mean over the units that were assigned, which have an `order`.
source_columns <- function(sample) {
  columns <- outer(sample$source, setdiff(sample$source, 0), `==`) + 0
  own <- !is.na(given_or(sample$order, NA))
  if (any(own)) sweep(columns, 2, colMeans(columns[own, , drop = FALSE])) else columns
}

# Eq. 4. `covariance` is that of the observations without their noise, and `y` their distance from the prior mean.
conditioned <- function(prior, sample) {
  covariance <- prior_covariance(prior, sample$x, sample$arm)
  added <- sample$source > 0
  if (any(added)) covariance <- covariance + 2 * mean(diag(covariance)[added]) * tcrossprod(source_columns(sample))
  if (!is.null(prior$further)) covariance <- covariance + prior$further(sample)
  seen <- if (is.null(sample$sites)) list(y = sample$y, noise = prior$noise[sample$arm]) else sample$sites
  list(
    prior = prior, x = sample$x, arm = sample$arm, covariance = covariance, noise = seen$noise,
    y = seen$y - prior$mean(sample$x)[cbind(seq_along(sample$arm), sample$arm)], binary = !is.null(sample$sites),
    factor = chol(covariance + diag(seen$noise, length(seen$noise)))
  )
}

whiten <- function(process, v) backsolve(process$factor, v, transpose = TRUE)

condition_of <- function(process) kappa(process$factor, exact = nrow(process$factor) <= 300)^2

# For each arm, the whitened prior covariance of the observations with that arm at `x`.
whitened_cross <- function(process, x) {
  kernels <- process$prior$kernels(process$x, x)
  lapply(seq_along(process$prior$noise), function(b) {
    whiten(process, total(Map(function(k, coupling) k * coupling[process$arm, b], kernels, process$prior$couplings)))
  })
}

latent_mean <- function(process, x) {
  residual <- whiten(process, process$y)
  moved <- function(x) do.call(cbind, lapply(whitened_cross(process, x), crossprod, residual))
  process$prior$mean(x) + in_blocks(x, moved)
}

# For each row i, the whitened covariance of the observations with sum_a u[i, a] f_a(x_i).
whitened_sums <- function(process, x, u) {
  total(Map(function(v, a) t(v) * u[, a], whitened_cross(process, x), seq_len(ncol(u))))
}

# The posterior variance of sum_a u[i, a] f_a(x_i), for each row i.
latent_variance <- function(process, x, u) {
  columns <- seq_len(ncol(x))
  drop(in_blocks(cbind(x, u), function(both) {
    x <- both[, columns, drop = FALSE]
    u <- both[, ncol(x) + seq_len(ncol(u)), drop = FALSE]
    prior <- Map(function(k, b) diag(k) * rowSums(u %*% b * u), process$prior$kernels(x, x), process$prior$couplings)
    cbind(total(prior) - rowSums(whitened_sums(process, x, u)^2))
  }))
}

each_row <- function(values, x) matrix(rep(values, each = nrow(x)), nrow(x), length(values))

arm_variances <- function(process, x) {
  arms <- diag(length(process$prior$noise))
  matrix(apply(arms, 1, function(arm) latent_variance(process, x, each_row(arm, x))), nrow(x))
}

# Each arm's expected outcome at `x`, its slope in the latent value, and the latent noise of one more outcome.
linearised <- function(process, x) {
  mean <- latent_mean(process, x)
  if (!process$binary) {
    return(list(mean = mean, gain = mean * 0 + 1, noise = each_row(process$prior$noise, x)))
  }
  probit_moments(mean, arm_variances(process, x))
}

probit_moments <- function(mean, variance) {
  z <- pmin(pmax(mean / sqrt(1 + variance), -6), 6)
  gain <- stats::dnorm(z) / sqrt(1 + variance)
  list(mean = stats::pnorm(z), gain = gain, noise = stats::pnorm(z) * stats::pnorm(-z) / gain^2 - variance)
}

# The target is sum_k sum_a u[k, a] f_a(points[k]). This is its prior covariance with each (x, arm).
with_target <- function(prior, x, arm, points, u) {
  total(Map(function(k, b) rowSums(k %*% u * b[arm, , drop = FALSE]), prior$kernels(x, points), prior$couplings))
}

target_prior_variance <- function(prior, points, u) {
  by_arm <- function(x) total(Map(function(k, b) k %*% u %*% b, prior$kernels(x, points), prior$couplings))
  sum(in_blocks(points, by_arm) * u)
}

# Each observation's error and its variance, when it is predicted from all the others.
left_out <- function(process) {
  precision <- chol2inv(process$factor)
  list(error = drop(precision %*% process$y) / diag(precision), variance = 1 / diag(precision))
}

# The normal observation that moves a normal f of this mean and variance as the outcome `y` of chance Phi(f) does.
matched_site <- function(mean, variance, y) {
  spread <- sqrt(1 + variance)
  z <- min((2 * y - 1) * mean / spread, 5)
  hazard <- exp(stats::dnorm(z, log = TRUE) - stats::pnorm(z, log.p = TRUE))
  list(y = mean + (2 * y - 1) * spread / (z + hazard), noise = spread^2 / (hazard * (z + hazard)) - variance)
}

# Expectation propagation, one site at a time and to convergence (Rasmussen and Williams, 2006, section 3.6).
probit_sites <- function(sigma, y) {
  tau <- nu <- mu <- 0 * y
  for (sweep in 1:200) {
    before <- nu
    for (i in seq_along(y)) {
      cavity <- 1 / (1 / sigma[i, i] - tau[i])
      site <- matched_site(cavity * (mu[i] / sigma[i, i] - nu[i]), cavity, y[i])
      step <- 1 / site$noise - tau[i]
      sigma <- sigma - tcrossprod(sigma[, i]) * step / (1 + step * sigma[i, i])
      tau[i] <- 1 / site$noise
      nu[i] <- site$y / site$noise
      mu <- sigma %*% nu
    }
    if (max(abs(nu - before)) < 1e-6) break
  }
  list(y = nu / tau, noise = 1 / tau)
}

# Further observations, each with its distance `y` from the prior mean and its `noise`.
extended <- function(process, x, arm, y, noise) {
  cross <- prior_covariance(process$prior, process$x, process$arm, x, arm)
  covariance <- rbind(cbind(process$covariance, cross), cbind(t(cross), prior_covariance(process$prior, x, arm)))
  noise <- c(process$noise, noise)
  utils::modifyList(process, list(
    x = rbind(process$x, x), arm = c(process$arm, arm), y = c(process$y, y), noise = noise, covariance = covariance,
    factor = chol(covariance + diag(noise))
  ))
}

# Between refits, each binary outcome gets the site that matches the posterior so far (assumed density filtering).
with_later <- function(process, later) {
  for (i in seq_along(later$arm)) {
    x <- later$x[i, , drop = FALSE]
    arm <- later$arm[i]
    site <- matched_site(latent_mean(process, x)[arm], arm_variances(process, x)[arm], later$y[i])
    process <- extended(process, x, arm, site$y, site$noise)
  }
  process
}

# A pending unit lowers the variances as an outcome would, and moves no mean.
with_pending <- function(process, pending) {
  if (length(pending$arm) == 0) {
    return(process)
  }
  own <- cbind(seq_along(pending$arm), pending$arm)
  expected <- (latent_mean(process, pending$x) - process$prior$mean(pending$x))[own]
  extended(process, pending$x, pending$arm, expected, linearised(process, pending$x)$noise[own])
}

# Eq. 9 and its rivals at the candidates `x`, for a `target` of `x`, `weights` and `contrasts`: a column for each arm,
# or for targeting one column. `e` is the propensity, and `bonus` is c sqrt(log n).
process_scores <- function(method, process, later, pending, x, target, e, bonus, sign) {
  gain <- linearised(process, target$x)$gain
  process <- with_later(process, later)
  here <- linearised(process, x)
  process <- with_pending(process, pending)
  spread <- arm_variances(process, x) + here$noise
  cross <- whitened_cross(process, x)
  summed <- function(f) {
    by_contrast <- lapply(asplit(target$contrasts, 1), function(contrast) f(gain * each_row(contrast, gain)))
    total(by_contrast) / spread
  }
  for_arms <- function(f) do.call(cbind, lapply(seq_along(cross), function(a) f(rep(a, nrow(x)), cross[[a]])))
  benefit <- sign * (here$mean[, 2] - here$mean[, 1])
  switch(method,
    alc = here$gain^2 * spread,
    ace = summed(function(u) {
      u <- u * target$weights
      seen <- whiten(process, with_target(process$prior, process$x, process$arm, target$x, u))
      for_arms(function(arm, v) (with_target(process$prior, x, arm, target$x, u) - crossprod(v, seen))^2)
    }),
    imse = summed(function(u) {
      seen <- whitened_sums(process, target$x, u)
      kernels <- process$prior$kernels(target$x, x)
      for_arms(function(arm, v) {
        prior <- total(Map(function(k, b) k * drop(u %*% b[, arm[1]]), kernels, process$prior$couplings))
        colSums(target$weights * (prior - seen %*% v)^2)
      })
    }),
    greedy = cbind(e * benefit),
    ucb = {
      variance <- latent_variance(process, x, here$gain * each_row(c(-1, 1), x)) + rowSums(here$gain^2 * here$noise)
      cbind(e * benefit + bonus * sqrt(e * variance + e * (1 - e) * benefit^2))
    }
  )
}
