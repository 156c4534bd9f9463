#' Check that a change of method made nothing worse
#'
#' `ace_baseline()` runs a suite of simulations and stores each replication in a file. `ace_regress()` runs them again
#' on the same units and noise, with the change, and gives paired differences in error, coverage and regret.
#' `ace_assert_no_regression()` does the same, and stops with the whole comparison if anything is worse, as a test
#' should. `ace_case()` adds a problem of your own to a suite.
#'
#' @param path The baseline's file.
#' @param suite `"quick"`, `"full"`, or `"none"` for your own problems alone.
#' @param problems A problem or a case, or a list of them. Pass your own again to `ace_regress()`.
#' @param method,model As in [ace_study()]. They are used in each case that takes them.
#' @param estimator As in [ace_estimate()].
#' @param replications The number of studies in each case. By default, the suite's own.
#' @param seed A whole number.
#' @param overwrite Whether to replace an earlier baseline.
#' @param ... Settings of the design, as in [ace_study()]. For `ace_assert_no_regression()`, arguments of
#'   `ace_regress()`.
#' @param scenarios The scenarios to run. By default, all that take the change.
#' @param margin,coverage_margin The relative rise in error or regret, and the fall in coverage, to tolerate.
#' @param level The level at which all the intervals hold together.
#' @param coins A number above 0 gives the method other random numbers, which shows how much is chance.
#' @param exact Whether to fail if any decision, estimate, width or truth has moved, beyond rounding. The result then
#'   has a row for each thing that moved.
#' @param name The case's name.
#' @inheritParams ace_simulate
#' @return A data frame, or for `ace_case()` a case. That of `ace_regress()` has a `verdict` for each comparison;
#'   [ace_details()] gives the overall one and the decisions that changed, and `plot()` draws a forest plot.
#' @examples
#' path <- tempfile(fileext = ".json")
#' ace_baseline(path, "none", ace_case("franke", "pool", n = 25), replications = 3, jobs = 1)
#' ace_regress(path, method = "alc", jobs = 1)
#' @export
ace_baseline <- function(path, suite = "quick", problems = NULL, method = NULL, model = NULL, replications = NULL,
                         seed = 1, overwrite = FALSE, jobs = NULL, scheduler = NULL, resume = NULL, progress = NULL,
                         ..., estimator = NULL, metrics = NULL, batch = NULL, delay = NULL, dropout = NULL,
                         drift = NULL) {
  arguments <- list(
    path = as_path(path), suite = suite, problems = as_problems(problems),
    method = as_method(method, substitute(method)), model = model, replications = replications, seed = as_seed(seed),
    overwrite = overwrite, estimator = estimator, metrics = metrics, batch = batch, delay = delay, dropout = dropout,
    drift = drift
  )
  run("baseline", c(arguments, simulated_settings(...)), jobs, scheduler, resume, progress)
}

#' @rdname ace_baseline
#' @export
ace_regress <- function(path, method = NULL, model = NULL, problems = NULL, ..., scenarios = NULL, margin = NULL,
                        coverage_margin = NULL, level = 0.95, coins = 0, jobs = NULL, scheduler = NULL, resume = NULL,
                        progress = NULL, estimator = NULL, metrics = NULL, batch = NULL, delay = NULL, dropout = NULL,
                        drift = NULL, exact = FALSE) {
  arguments <- list(
    path = as_path(path), method = as_method(method, substitute(method)), model = model,
    problems = as_problems(problems), scenarios = several(scenarios), margin = margin,
    coverage_margin = coverage_margin, level = level, coins = coins, estimator = estimator, metrics = metrics,
    batch = batch, delay = delay, dropout = dropout, drift = drift, exact = exact
  )
  run("regress", c(arguments, simulated_settings(...)), jobs, scheduler, resume, progress)
}

#' @rdname ace_baseline
#' @export
ace_assert_no_regression <- function(path, ...) {
  result <- ace_regress(path, ...)
  if (!ace_details(result)$passed) {
    headline <- if (ace_details(result)$verdict == "worse") "Worse than" else "Changed from"
    refuse(headline, " the baseline ", path, ".\n", ace_details(result)$report)
  }
  invisible(result)
}

#' @rdname ace_baseline
#' @export
ace_case <- function(problem, scenario = "pool", n = 60, ..., name = NULL) {
  checked("ace_py:Case", c(list(problem = problem, scenario = scenario, n = n, name = name), simulated_settings(...)))
}

as_problems <- function(problems) if (inherits(problems, "ace_recipe")) list(problems) else several(problems)

#' Check a plug-in
#'
#' Runs a method, an estimator, a kernel or a model through the invariants that the built-in ones obey.
#'
#' @param method,estimator A function: see [ace_plug_ins].
#' @param kernel A function: see [ace_joint_gp()].
#' @param model A model, such as one from [ace_joint_gp()].
#' @param scenario The one that the method is for.
#' @return A data frame with a `result` for each invariant. `ace_details(result)$passed` says whether none failed.
#' @examples
#' ace_check_plug_in(function(posterior, context) posterior$variance)
#' @export
ace_check_plug_in <- function(method = NULL, kernel = NULL, model = NULL, scenario = "pool", estimator = NULL) {
  as_result("check_plug_in", list(
    method = as_method(method, substitute(method)), kernel = as_kernel(kernel), model = model, scenario = scenario,
    estimator = estimator
  ))
}
