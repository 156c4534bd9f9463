#' Compare designs by simulation
#'
#' `ace_simulate()` runs each method on the same units and noise. `ace_reproduce()` runs the experiments of Song, Mak
#' and Wu (2023). A run can be interrupted.
#'
#' @param problem The name of a built-in problem, such as `"franke"`, or one from [ace_problem()]; or several,
#'   in a vector or a list. Its names, if it has any, label them in the table.
#' @param scenario As in [ace_study()].
#' @param methods Methods' names, or a list of names and functions: see [ace_plug_ins]. By default, the scenario's own
#'   method and `"random"`.
#' @param n The number of units in each study, or several sizes.
#' @param models Several models to run each method with, in place of `model`. They may have names, as the problems may.
#' @param method,model For `ace_reproduce()`, your own, which is one more row of each of the paper's tables.
#' @param replications The number of studies for each method.
#' @param ... Settings of the design, as in [ace_study()], such as `estimand`, `model` or `floor`. With
#'   `propensity = NULL` the studies estimate the propensity, and are not told the problem's own.
#' @param estimators Estimators' names, as in [ace_estimate()], or a list of names and functions.
#' @param metrics Further figures: any of `"pehe"`, `"unit_coverage"`, `"policy_regret"`, `"pick_regret"`,
#'   `"power"` and `"regret"`, or a
#'   list of names and functions: see [ace_plug_ins].
#' @param batch The number of units that are assigned at once.
#' @param delay The number of further units that are enrolled before an outcome is known.
#' @param dropout The chance that a unit gives no outcome: one number, one for each arm, or a function of the
#'   covariates.
#' @param drift How far every arm's expected outcome rises from the first unit to the last; or a function that gives
#'   the rise at each time from 0 to 1.
#' @param history How many earlier units each study is given, as by [ace_add_history()].
#' @param looks Sizes below `n` at which to estimate as well.
#' @param level The level of the intervals whose coverage is measured. 0.95 by default.
#' @param redraw_warmup Whether to draw an observed warm-up until it has three treated units, as the paper does.
#' @param seed A whole number. By default it is drawn from R's generator, so [set.seed()] makes a run repeat.
#' @param jobs The number of processes. By default, one for each core. A run with R functions in it uses one.
#' @param scheduler The address of a Dask scheduler, to run on several machines.
#' @param resume A file that keeps finished replications, so that an interrupted run goes on where it stopped.
#' @param progress Whether to show a progress bar. By default the option `acecausal.progress`, or else `TRUE`.
#' @return A data frame. That of `ace_simulate()` has a row for each problem, model, size, method, estimator and
#'   contrast, with `bias`, `rmse`, `coverage` and their Monte Carlo errors. The list column `studies` holds what
#'   [ace_replications()], [ace_differences()] and the plots need, and `tidy()` leaves it out.
#' @seealso [plot.ace_study()] for plots of these results.
#' @examples
#' found <- ace_simulate("franke", "pool", c("ace", "random"), n = 20, replications = 2, jobs = 1)
#' found[c("method", "rmse", "coverage")]
#' @export
ace_simulate <- function(problem, scenario, methods = NULL, n = 100, replications = 50, ..., estimators = NULL,
                         looks = NULL, redraw_warmup = FALSE, seed = NULL, jobs = NULL, scheduler = NULL,
                         resume = NULL, progress = NULL, level = NULL, metrics = NULL, batch = NULL, delay = NULL,
                         dropout = NULL, drift = NULL, history = NULL, models = NULL) {
  problems <- if (inherits(problem, "ace_recipe")) list(problem) else problem
  arguments <- list(
    problem = as_choices(problem, "problem"), scenario = scenario, models = as_choices(models, "models"),
    methods = if (!is.null(methods)) as_methods(methods, substitute(methods)),
    n = n, replications = replications, estimators = estimators, looks = several(looks),
    redraw_warmup = redraw_warmup, level = level, seed = run_seed(seed, resume), metrics = metrics, batch = batch,
    delay = delay, dropout = callback(dropout, "dropout", before = shared_decoding(problems)),
    drift = drift, history = history
  )
  run("simulate", c(arguments, simulated_settings(...)), jobs, scheduler, resume, progress)
}

#' @rdname ace_simulate
#' @export
ace_reproduce <- function(replications = 50, seed = 1, jobs = NULL, progress = NULL, method = NULL, model = NULL) {
  method <- as_method(method, substitute(method))
  arguments <- list(replications = replications, seed = as_seed(seed), method = method, model = model)
  run("reproduce", arguments, jobs, NULL, NULL, progress)
}

as_choices <- function(choices, name) if (inherits(choices, "ace_recipe")) choices else by_name(choices, name)

# A function of the covariates gets them as the problem's own functions do. Only one problem can say how that is.
shared_decoding <- function(problems) {
  decode <- Filter(length, lapply(problems, attr, "decode"))
  if (length(decode) && length(problems) > 1) {
    refuse("A function as `dropout` reads one problem's covariates. Simulate each problem alone, and bind the rows.")
  }
  c(decode, identity)[[1]]
}

simulated_settings <- function(...) {
  settings <- list(...)
  # Here NULL is not the default: it has the propensity estimated, although the problem knows it.
  if ("propensity" %in% names(settings)) {
    given <- settings[["propensity"]]
    settings$propensity <- if (is.null(given)) recipe("types:NoneType") else callback(given, "propensity")
  }
  settings$method <- as_method(settings[["method"]], substitute(list(...))[["method"]])
  as_settings(settings)
}
