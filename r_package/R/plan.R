#' Plan a study's size
#'
#' Forecasts the interval's width and the power against the number of units, for the design and for random assignment,
#' by simulating the study on its own pool. Give a `pilot`; or an `effect` and `noise`; or, for a binary outcome, an
#' `effect` and a `rate`.
#'
#' @param pool A data frame of the units to choose from, or of some like those that will arrive.
#' @param pilot A data frame of `id`, `arm` and `outcome`, with the covariates of units that are not in the pool.
#' @param effect The effect to detect. It is one number, or one for each arm after the first. By default, the pilot's
#'   estimate.
#' @param noise The outcome's standard deviation among like units.
#' @param rate In the reference arm: a binary outcome's rate, a count's rate, the chance of the event by the horizon, or
#'   the share of each ordinal level.
#' @param history A data frame of earlier units, as in [ace_add_history()]. It shows how much the covariates explain.
#' @param icc With `cluster`, the correlation of outcomes within a cluster. Every size then counts clusters.
#' @param censoring For a time to an event, the chance that follow-up ends before the horizon.
#' @param ... Settings of the design, as in [ace_study()], such as `covariates`, `arms`, `method` or `margin`.
#'   With `scale = "hazard-ratio"`, the `effect` is that ratio, and the plan gives the events too.
#' @param explained Without a pilot, the share of the variance that the covariates explain. By default, none.
#' @param scenario `"pool"`, `"arrivals"` or `"paired"`.
#' @param n The largest size to try, or all the sizes. By default, sizes around the answer.
#' @param simulate_to The largest size that is simulated. The forecast is extended to larger ones.
#' @param power,width The aims.
#' @param replications The number of simulated studies for each design.
#' @inheritParams ace_simulate
#' @inheritParams ace_estimate
#' @inheritParams ace_study
#' @return A data frame with a row for each design and size. `ace_details(plan)$needed` has the units that reach each
#'   aim, with an interval and the textbook's figure, and `plot(plan)` draws the curves.
#' @examples
#' people <- data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50)
#' # Two replications keep the example short. A real plan wants the default.
#' ace_plan(people, effect = 1, noise = 1, n = c(20, 30), replications = 2, jobs = 1)
#' @export
ace_plan <- function(pool, pilot = NULL, effect = NULL, noise = NULL, rate = NULL, ..., explained = NULL,
                     scenario = "pool", n = NULL, power = 0.8, width = NULL, level = 0.95, replications = 100,
                     categorical = NULL, seed = NULL, jobs = NULL, scheduler = NULL, resume = NULL, progress = NULL,
                     simulate_to = NULL, real = NULL, history = NULL, icc = NULL, censoring = NULL, estimator = NULL,
                     batch = NULL, delay = NULL, dropout = NULL, drift = NULL) {
  settings <- list(...)
  study <- new_study(propensity = settings[["propensity"]])
  if (!is.null(study$propensity)) settings$propensity <- fitted_propensity
  settings$method <- as_method(settings[["method"]], substitute(list(...))[["method"]])
  study$settings <- as_settings(settings, pool)
  arms <- as_arms(settings[["arms"]], is_positional(effect) || is_positional(dropout))
  if (is.null(arms)) arms <- c("control", "treatment")
  effect <- in_order(effect, arms[-1], "effect")
  timed <- identical(settings[["outcome_type"]], "time-to-event")
  events <- list(if (timed) c(settings[["event"]], "event")[1] else "")
  names(events) <- c(settings[["outcome"]], "outcome")[1]
  arguments <- list(
    pool = as_units(study, as_frame(pool, "pool"), "pool"), pilot = as_outcomes(pilot, "pilot", events),
    history = as_outcomes(history, "history", events), effect = effect, icc = icc, estimator = estimator,
    censoring = censoring, dropout = in_order(dropout, arms, "dropout"), batch = batch, delay = delay, drift = drift,
    noise = noise, rate = rate, explained = explained, scenario = scenario, n = several(n), simulate_to = simulate_to,
    power = power, width = width, level = level, replications = replications,
    categorical = as_names(categorical, "categorical"), real = several(real), seed = run_seed(seed, resume)
  )
  run("plan", c(arguments, study$settings), jobs, scheduler, resume, progress)
}
