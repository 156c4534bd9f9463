# Planned looks, as in docs/interims.md. At information t the statistic z has the mean drift sqrt(t), and z sqrt(t) is a
# Brownian motion. Its density is carried from look to look by quadrature (Armitage, McPherson and Rowe, 1969).

# Lan and DeMets's O'Brien-Fleming function: the error that may be spent up to information t.
spent_by <- function(t, error) 2 * stats::pnorm(stats::qnorm(error / 2) / sqrt(pmin(t, 1)))

# Gauss and Legendre's rule with 8 points on each of some pieces, whose nodes are eigenvalues (Golub and Welsch, 1969).
quadrature <- function(from, to, pieces) {
  jacobi <- matrix(0, 8, 8)
  jacobi[cbind(2:8, 1:7)] <- 1:7 / sqrt(4 * (1:7)^2 - 1)
  rule <- eigen(jacobi, symmetric = TRUE)
  width <- max(to - from, 0) / pieces
  list(at = from + width * c(outer(rule$values / 2 - 0.5, seq_len(pieces), `+`)), weight = width * rule$vectors[1, ]^2)
}

# The paths that have stayed between the bounds at the looks `t`, ready for a look at `then`: the `mass` at each point.
surviving <- function(t, lower, upper, drift, then) {
  paths <- list(t = 0, at = 0, mass = 1)
  steps <- diff(c(0, t, then))
  for (k in seq_along(t)) {
    mean <- drift * sqrt(t[k])
    ends <- pmin(pmax(c(lower[k], upper[k]), mean - 12), mean + 12) * sqrt(t[k])
    grid <- quadrature(ends[1], ends[2], min(max(ceiling(diff(ends) / sqrt(min(steps[k + 0:1])) / 1.5), 1), 200))
    moved <- stats::dnorm(outer(grid$at, paths$at, `-`), drift * steps[k], sqrt(steps[k]))
    paths <- list(t = t[k], at = grid$at, mass = grid$weight * drop(moved %*% paths$mass))
  }
  paths
}

# The chance that a path gets to the look at `t`, and lies above `z` there, or else below it.
beyond <- function(paths, t, z, drift, above = TRUE) {
  step <- t - paths$t
  sum(paths$mass * stats::pnorm(z * sqrt(t), paths$at + drift * step, sqrt(step), lower.tail = !above))
}

root_of <- function(f, from, to, ...) stats::uniroot(f, c(from, to), tol = 1e-11, ...)$root

# The bound at which the first crossing at each look has the chance that it spends. `spent` is the running total.
efficacy_bounds <- function(t, spent) {
  bounds <- numeric()
  for (k in seq_along(t)) {
    paths <- surviving(t[seq_len(k - 1)], rep(-Inf, k), bounds, 0, t[k])
    share <- diff(c(0, spent))[k]
    bounds[k] <- if (share > 0) root_of(function(z) beyond(paths, t[k], z, 0) - share, -10, 40) else Inf
  }
  bounds
}

# The same for the chance of a false negative under `drift`. No bound is above the look's efficacy bound.
futility_bounds <- function(t, spent, efficacy, drift) {
  bounds <- numeric()
  for (k in seq_along(t)) {
    paths <- surviving(t[seq_len(k - 1)], bounds, efficacy, drift, t[k])
    excess <- function(z) beyond(paths, t[k], z, drift, above = FALSE) - diff(c(0, spent))[k]
    bounds[k] <- if (excess(efficacy[k]) <= 0) efficacy[k] else root_of(excess, -40, min(efficacy[k], 40))
  }
  bounds
}

# The drift for which the two bounds meet at the last of the looks `t`.
planned_drift <- function(t, alpha, beta) {
  efficacy <- efficacy_bounds(t, spent_by(t, alpha))
  last <- length(t)
  root_of(from = 1, to = 8, function(drift) {
    futility <- futility_bounds(t[-last], spent_by(t[-last], beta), efficacy, drift)
    paths <- surviving(t[-last], futility, efficacy, drift, t[last])
    beyond(paths, t[last], efficacy[last], drift, above = FALSE) - diff(c(0, spent_by(t, beta)))[last]
  })
}

# The z score that has the same p-value as Student's t.
z_score <- function(t, df) -sign(t) * stats::qnorm(stats::pt(-abs(t), df, log.p = TRUE), log.p = TRUE)

# The stagewise ordering: the chance of stopping sooner for efficacy, or else of a larger z at the last of the looks.
stronger <- function(t, efficacy, z, drift, futility = rep(-Inf, length(t))) {
  bounds <- c(efficacy[seq_along(t[-1])], z)
  sum(vapply(seq_along(t), function(k) {
    beyond(surviving(t[seq_len(k - 1)], futility, bounds, drift, t[k]), t[k], bounds[k], drift)
  }, 0))
}

# The means of z at the last look under which that chance is 50%, 2.5% and 97.5%.
stagewise_means <- function(t, efficacy, z, ...) {
  chance <- function(mean) stronger(t, efficacy, z, mean / sqrt(t[length(t)]), ...)
  vapply(c(0.5, 0.025, 0.975), function(p) root_of(function(mean) chance(mean) - p, z - 3, z + 3, extendInt = "upX"), 0)
}
