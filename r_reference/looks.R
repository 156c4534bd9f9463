# Planned looks, as in docs/specification/looks.md. At information t the statistic z has the mean drift sqrt(t), and z
# sqrt(t) is a Brownian motion. Its density is carried from look to look by quadrature (Armitage, McPherson and Rowe,
# 1969).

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
planned_drift <- function(t, efficacy, beta) {
  last <- length(t)
  root_of(from = 1, to = 8, function(drift) {
    futility <- futility_bounds(t[-last], spent_by(t[-last], beta), efficacy, drift)
    paths <- surviving(t[-last], futility, efficacy, drift, t[last])
    beyond(paths, t[last], efficacy[last], drift, above = FALSE) - diff(c(0, spent_by(t, beta)))[last]
  })
}

# The futility bound of the last of the looks at the spending times `s`, if the `planned` ones are to follow.
futility_bound <- function(s, planned, alpha) {
  t <- unique(c(s, planned[planned > s[length(s)] + 0.05], 1))
  efficacy <- efficacy_bounds(t, spent_by(t, alpha))
  futility_bounds(s, spent_by(s, 0.1), efficacy, planned_drift(t, efficacy, 0.1))[length(s)]
}

# A final look spends all the error that is left, unless information was forgone since an earlier look. `unenrolled` and
# `reached` are the shares of the budget that were never enrolled, and that have or had a chance of an outcome.
last_spending <- function(t, unenrolled, reached) {
  lost <- pmin(reached, 1) - t
  forgone <- pmin(unenrolled + pmax(lost - diff(c(0, t)), 0), pmax(1 - t, 0)) * (seq_along(t) > 1)
  t / (t + forgone)
}

# The z score that has the same p-value as Student's t.
z_score <- function(t, df) sign(t) * pmin(-stats::qnorm(stats::pt(-abs(t), df, log.p = TRUE), log.p = TRUE), 30)

# The stagewise ordering: the chance of stopping sooner for efficacy, or else of a larger z at the last of the looks.
stronger <- function(t, efficacy, z, drift) {
  bounds <- c(efficacy[seq_along(t[-1])], z)
  sum(vapply(seq_along(t), function(k) {
    beyond(surviving(t[seq_len(k - 1)], rep(-Inf, k), bounds, drift, t[k]), t[k], bounds[k], drift)
  }, 0))
}

# Each of these gives the estimate and the interval's ends, in normal deviates from `z`, and the one-sided p-value.
stagewise <- function(t, s, z, alpha) {
  efficacy <- efficacy_bounds(t, spent_by(s, alpha))
  chance <- function(d) stronger(t, efficacy, z, (z + d) / sqrt(t[length(t)]))
  deviate <- function(p) root_of(function(d) chance(d) - p, -3, 3, extendInt = "upX")
  list(deviates = vapply(c(0.5, alpha, 1 - alpha), deviate, 0), p = chance(-z))
}

# Jennison and Turnbull's (1989) repeated interval. Its p-value is the error at which the last bound would be |z|.
repeated <- function(t, s, z, alpha) {
  bound <- function(error) min(efficacy_bounds(t, spent_by(s, error))[length(t)], 40)
  excess <- function(logarithm) bound(exp(logarithm)) - abs(z)
  p <- if (excess(log(0.5)) > 0) 0.5 else if (excess(-40) < 0) 0 else exp(root_of(excess, -40, log(0.5)))
  list(deviates = c(0, -1, 1) * bound(alpha), p = p)
}
