# The four scenarios of Table 1. Each runs until `n` units have outcomes, and returns its whole history.
#
# `world` holds every unit's covariates `x`, its `outcomes` under both arms, its `propensity` and the arm that it
# `takes` when left to choose, with the `population` and its `population_propensity`.

# Scenario 1: units come in row order, and we choose the arm.
run_arrivals <- function(world, n, warmup, method, ...) {
  start <- list(rows = seq_len(warmup), arm = balanced_arms(warmup))
  run_study(world, n, start, method, assigns = TRUE, on_offer = function(rows) length(rows) + 1, ...)
}

# Scenario 2A, Eq. 10: we choose the unit and the arm.
run_pool <- function(world, n, warmup, method, ...) {
  start <- list(rows = sample(nrow(world$x), warmup), arm = balanced_arms(warmup))
  run_study(world, n, start, method, assigns = TRUE, on_offer = unused(world), ...)
}

# Scenario 2B, Eq. 12: we choose the unit, and it chooses the arm.
run_observed <- function(world, n, warmup, method, ...) {
  run_study(world, n, observed_start(world, warmup), method, assigns = FALSE, on_offer = unused(world), ...)
}

# Scenario 3: the same choice, judged by Eq. 13.
run_targeting <- function(world, n, warmup, method, ...) {
  history <- run_observed(world, n, warmup, method, ...)
  history$total_effect <- total_effect(world$means[history$rows, , drop = FALSE], history$arm)
  history
}

balanced_arms <- function(n) sample(rep_len(0:1, n))

unused <- function(world) function(rows) setdiff(seq_len(nrow(world$x)), rows)

# Random units, going on past `warmup` until each arm has more units than covariates, which a fit needs.
observed_start <- function(world, warmup) {
  shuffled <- sample(nrow(world$x))
  arm <- world$takes[shuffled]
  enough <- pmin(cumsum(arm == 0), cumsum(arm == 1)) > ncol(world$x)
  first <- seq_len(max(warmup, match(TRUE, enough)))
  list(rows = shuffled[first], arm = arm[first])
}

run_study <- function(world, n, start, method, assigns, on_offer, estimand = "ate", refit_every = 1, c = 0.01) {
  weights <- estimand_weights(estimand, world$population_propensity)
  rows <- start$rows
  arm <- start$arm
  steps <- list()
  repeat {
    data <- list(x = world$x[rows, , drop = FALSE], arm = arm, outcome = world$outcomes[cbind(rows, arm + 1)])
    finished <- length(rows) >= n
    refitted <- finished || length(steps) %% refit_every == 0
    if (refitted) fits <- fit_arms(data)
    candidates <- if (finished) rows else on_offer(rows)
    belief <- posterior(data, fits, world$x[candidates, , drop = FALSE], world$population)
    step <- list(
      size = length(rows), fits = fits, refitted = refitted, candidates = candidates,
      mean = belief$mean, variance = belief$variance
    )
    if (finished) break

    e <- if (!assigns) world$propensity[candidates]
    step$scores <- as.matrix(acquire(method, belief, weights, e, length(rows), c))
    steps <- append(steps, list(step))
    best <- arrayInd(which.max(step$scores), dim(step$scores))
    rows <- append(rows, candidates[best[1]])
    arm <- append(arm, if (assigns) best[2] - 1 else world$takes[candidates[best[1]]])
  }
  list(
    rows = rows, arm = arm, outcome = data$outcome, steps = append(steps, list(step)),
    estimate = estimate(belief, weights), estimate_variance = estimate_variance(belief, weights)
  )
}
