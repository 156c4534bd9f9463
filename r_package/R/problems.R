#' Problems to simulate
#'
#' A problem is a source of units whose outcomes are known under every arm. `ace_problem()` makes one from R
#' functions, `ace_table_problem()` from a data frame, and `ace_gaussian_arms()` and `ace_bernoulli_arms()` make the
#' bandit's problems with no covariates. Values and columns that are named after the arms are matched by name.
#'
#' @param covariates For `ace_problem()`, a function of `n` that draws `n` units, as a numeric matrix or as a data
#'   frame that may hold factors. The other functions get them in the same form. For `ace_table_problem()`,
#'   column names or a one-sided formula.
#' @param means For `ace_problem()`, a function of those units which gives the expected outcomes, with a column for each
#'   arm. For a table, the columns that hold them, if they are known. For Gaussian arms, a number for each arm.
#' @param noise The standard deviation of normal noise, or one for each arm; or a function of the units that draws the
#'   noise, with a column for each arm.
#' @param propensity The chance of the second arm, for scenarios that only observe it: a function of the units, or a
#'   table's column.
#' @param population The covariates of the units that the effect is about. By default, the pool's or the arrivals'.
#' @param pool_size The number of units in each pool. 500 by default.
#' @param arms,names The arms' names. For a table they are the values of the column `arm`, the reference first.
#' @param name What to call the problem in messages.
#' @param data A data frame.
#' @param outcomes The columns of outcomes, one for each arm; or the one column of real data, with `effect` or `arm`.
#' @param effect What treatment would add to each unit's continuous outcome: a number, or a column.
#' @param arm The column of the arm that each unit had. Under another, it takes the outcome of that arm's nearest unit.
#' @param events For times to an event, each arm's column that is 1 for the event and 0 for censoring.
#' @param exposures For counts, each arm's column of exposures.
#' @param censoring The chance that follow-up ends before the horizon, or one for each arm.
#' @param dispersion The coefficient of variation of the times to an event, or of the units' rates of a count.
#' @param history A number of earlier units for each study to learn from; or a function of no arguments that draws a
#'   list of their covariates and their outcomes.
#' @param sd One standard deviation, or one for each arm.
#' @param chances Each arm's chance of an outcome of 1.
#' @inheritParams ace_study
#' @return A problem for [ace_simulate()].
#' @examples
#' wave <- ace_problem(
#'   covariates = function(n) matrix(runif(n), n),
#'   means = function(x) cbind(sin(6 * x), sin(6 * x) + x),
#'   noise = 0.1, pool_size = 100
#' )
#' ace_simulate(wave, "pool", n = 20, replications = 2, jobs = 1)
#' ace_simulate(ace_bernoulli_arms(c(0.2, 0.4)), "bandit", replications = 20, jobs = 1)
#' @export
ace_problem <- function(covariates, means, noise = 0, propensity = NULL, population = NULL, pool_size = NULL,
                        arms = NULL, outcome_type = NULL, name = NULL, levels = NULL, horizon = NULL, censoring = NULL,
                        dispersion = NULL, history = NULL) {
  if (!is.function(covariates) || !is.function(means) || !(is.null(propensity) || is.function(propensity))) {
    refuse("`covariates`, `means` and `propensity` must be functions. For a data frame, use ace_table_problem().")
  }
  arms <- as_arms(arms, by_position = TRUE)
  order <- if (is.null(arms)) c("control", "treatment") else arms
  if (!is.function(noise)) noise <- in_order(noise, order, "noise")
  # A first draw shows the covariates' names and categories. A function that fails here fails again in its turn.
  first <- function(n) tryCatch(with_own_seed(1, covariates(n)), error = function(error) if (n > 2) first(2))
  coding <- covariate_coding(first(c(pool_size, 500)[1]))
  with_outcome <- function(earlier) cbind(coding$encode(earlier[[1]]), earlier[[2]])
  made <- checked("ace_py:Problem", list(
    covariates = callback(covariates, "covariates", "Random", after = coding$encode),
    means = callback(means, "means", columns = order, before = coding$decode),
    noise = callback(noise, "noise", "Random", order, before = coding$decode),
    propensity = callback(propensity, "propensity", before = coding$decode),
    population = if (!is.null(population)) as.matrix(coding$encode(population)),
    pool_size = pool_size, arms = several(arms),
    outcome_type = outcome_type, name = name, levels = as_names(levels, "levels"), horizon = horizon,
    censoring = in_order(censoring, order, "censoring"), dispersion = dispersion,
    history = callback(history, "history", "History", after = with_outcome)
  ))
  structure(made, decode = coding$decode)
}

#' @rdname ace_problem
#' @export
ace_table_problem <- function(data, outcomes, means = NULL, covariates = NULL, categorical = NULL, propensity = NULL,
                              weights = NULL, cost = NULL, outcome_type = NULL, id = "id", name = NULL,
                              missing = NULL, real = NULL, cluster = NULL, levels = NULL, horizon = NULL,
                              events = NULL, exposures = NULL, effect = NULL, arm = NULL, arms = NULL) {
  if (identical(names(outcomes), c("treatment", "control"))) {
    refuse("`outcomes` goes by position, so put the column of the control first.")
  }
  by_outcome <- function(own, name) as_names(if (is.character(own)) in_order(own, names(outcomes), name) else own, name)
  means <- by_outcome(means, "means")
  events <- by_outcome(events, "events")
  exposures <- by_outcome(exposures, "exposures")
  outcomes <- as_names(outcomes, "outcomes")
  taken <- unlist(c(outcomes, means, propensity, weights, cost, id, cluster, events, exposures, arm))
  if (is.character(effect)) taken <- c(taken, effect)
  covariates <- expand_dot(covariates, data, taken)
  checked("ace_py:table_problem", list(
    data = as_table(data, "data"), outcomes = outcomes, means = means, covariates = as_names(covariates, "covariates"),
    categorical = as_names(categorical, "categorical"), propensity = propensity, weights = weights, cost = cost,
    outcome_type = outcome_type, id = id, name = name, missing = as_setting(missing, "missing"),
    real = several(real), cluster = cluster, levels = as_names(levels, "levels"), horizon = horizon, events = events,
    exposures = exposures, effect = effect, arm = arm, arms = several(as_arms(arms))
  ))
}

#' @rdname ace_problem
#' @export
ace_gaussian_arms <- function(means, sd = 1, names = base::names(means)) {
  sd <- in_order(sd, if (is.null(names)) paste0("arm", seq_along(means)) else names, "sd")
  arguments <- list(means = by_arm(means, names, "means"), sd = several(sd), names = several(names))
  checked("ace_py:gaussian_arms", arguments)
}

#' @rdname ace_problem
#' @export
ace_bernoulli_arms <- function(chances, names = base::names(chances)) {
  checked("ace_py:bernoulli_arms", list(chances = by_arm(chances, names, "chances"), names = several(names)))
}

# `arms` may put named values in another order, or give them new names.
by_arm <- function(values, arms, name) {
  several(if (any(names(values) %in% arms)) in_order(values, arms, name) else values)
}
