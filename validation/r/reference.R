# Drives r_reference/ for the validation.

kriging_version <- function() format(utils::packageVersion("DiceKriging"))

# Of the worse of the two arms' covariance matrices. Rounding errors grow with it.
condition_number <- function(data, fits) {
  max(vapply(0:1, function(a) kappa(arm_model(data, fits, a)@T, exact = TRUE)^2, 0))
}

# A history with all else that its replay needs.
with_inputs <- function(history, x, population) {
  history$steps <- lapply(history$steps, function(step) {
    first <- seq_len(step$size)
    data <- list(x = x[history$rows[first], ], arm = history$arm[first], outcome = history$outcome[first])
    c(step, list(condition = condition_number(data, step$fits)))
  })
  c(history, list(
    x = x, propensity = franke_propensity(x),
    population = population, population_propensity = franke_propensity(population)
  ))
}

watch_reference <- function(case, population) {
  set.seed(case$seed)
  world <- franke_world(case$units, population, case$noise)
  history <- match.fun(paste0("run_", case$scenario))(
    world, case$n, case$warmup, case$method,
    estimand = case$estimand, refit_every = case$refit_every, c = case$c
  )
  with_inputs(history, world$x, population)
}

# DiceKriging cannot fit a covariate that is constant within an arm, so that one gets an endless lengthscale.
fit_any_arms <- function(data) {
  set.seed(1)
  lapply(0:1, function(a) {
    x <- data$x[data$arm == a, , drop = FALSE]
    varies <- apply(x, 2, function(column) any(column != column[1]))
    fit <- fit_arm(x[, varies, drop = FALSE], data$outcome[data$arm == a])
    fit$lengthscales <- replace(rep(1e100, ncol(x)), varies, fit$lengthscales)
    fit
  })
}

# Every quantity of the paper for one data set. `candidates` and `population` hold `x` and `propensity`, and the
# population may have a `weight` of its own.
every_quantity <- function(data, fits, candidates, population, estimand = "ate", trim = 0.1, c = 0.01) {
  weights <- estimand_weights(estimand, population$propensity, trim)
  if (!is.null(population$weight)) weights <- proportions(weights * population$weight)
  belief <- posterior(data, fits, candidates$x, population$x)
  # A score divides by a candidate's variance, the last pivot of the matrix that holds the candidate too. So that
  # matrix's condition counts, and it is far the worse where a candidate repeats an observed row.
  with_nearest <- list(
    x = rbind(data$x, candidates$x[apply(belief$variance, 2, which.min), , drop = FALSE]),
    arm = append(data$arm, 0:1), outcome = append(data$outcome, numeric(2))
  )
  scores <- function(methods, e) {
    Map(function(method) as.matrix(acquire(method, belief, weights, e, length(data$arm), c)), methods)
  }
  list(
    mean = belief$mean, variance = belief$variance, condition = condition_number(with_nearest, fits),
    estimate = estimate(belief, weights), estimate_variance = estimate_variance(belief, weights),
    scores = list(
      pool = scores(c("ace", "imse", "alc"), NULL),
      observed = scores(c("ace", "imse", "alc"), candidates$propensity),
      targeting = scores(c("greedy", "ucb"), candidates$propensity)
    )
  )
}

# A bandit's arms, and Thompson's probabilities for each unit after the warm-up.
watch_bandit <- function(outcomes, method, alpha) {
  set.seed(1)
  arm <- run_bandit(outcomes, match.fun(paste0(method, "_arm")), alpha)
  seen <- outcomes[cbind(seq_along(arm), arm + 1)]
  chances <- function(n) thompson_probabilities(arm_summaries(arm[seq_len(n)], seen[seq_len(n)]), alpha)
  list(arm = arm, probabilities = if (method == "thompson") lapply(seq(2 * ncol(outcomes), length(arm) - 1), chances))
}
