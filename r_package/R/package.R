#' @section Getting started:
#' [ace_study()] starts a study, and [ace_tutorial] takes one from start to report.
#'
#' @section Python:
#' The statistics run in Python, which starts at the first call and not at `library()`. If `RETICULATE_PYTHON` names a
#' Python, that one is used, and an error gives the command that installs whatever it lacks. Otherwise reticulate sets
#' one up, which needs the internet the first time. [ace_python()] says what is running.
#'
#' @section Progress:
#' `options(acecausal.progress = FALSE)` turns off every progress bar.
#'
#' @section Conditions:
#' Errors have the class `ace_error`, and leave a study as it was. Warnings have the class `ace_warning`. One that has a
#' type of its own in Python has that as a class too, so that `UnevenLoss` is `ace_uneven_loss`.
#' @keywords internal
"_PACKAGE"

#' R functions as plug-ins
#'
#' A function `method(posterior, context)` goes wherever a method's name does. It scores the m candidates, and returns
#' a matrix with a column for each of the K arms, or one score for each candidate. The highest is taken.
#'
#' `posterior` is an environment, whose parts are in the outcome's units. Each is computed when it is first used, so use
#' them before the function returns:
#'
#' | Name | Shape | Holds |
#' |---|---|---|
#' | `mean`, `variance` | m, K | the posterior of each expected outcome |
#' | `noise` | m, K | the variance of an outcome about its expectation |
#' | `arm_covariance` | m, K, K | the covariance between the arms at each candidate |
#' | `target_covariance` | m, K, contrasts | the covariance of each expected outcome with the estimand |
#' | `target_variance` | contrasts | the estimand's variance |
#' | `effect_covariance_squared()` | m, K | the mean squared covariance with the units' own effects |
#' | `x` | m, columns | the covariates, as the model sees them |
#' | `covariance_with(candidate, arm)` | m, K | the covariance of each expected outcome with that one |
#' | `after(candidate, arm, outcome = NULL)` | | the posterior as if that candidate had been run in that arm |
#' | `process$x`, `process$arm` | n, columns; n | the covariates and the arms of the n units so far |
#' | `target$x`, `target$weights` | P, columns; P | the covariates and the weights of the population of P |
#' | `target$contrasts` | contrasts, K | each contrast's coefficients |
#' | `rounding` | 1 | a bound on a score's relative error |
#'
#' Candidates and arms are counted from 1.
#'
#' `context` has each candidate's `propensity` (or `NULL`), the `step`, the design's `c`, and the `sign`, which is -1
#' where lower outcomes are better. While the function runs, R's generator is seeded from the study's seed and the
#' decision's number, so it may draw random numbers and the study still repeats.
#'
#' A study's file holds the name under which the function was passed, and a fingerprint of its code and of the values
#' that it refers to. Pass it again to [ace_open()], which refuses a different one. To choose the name, write
#' `method = list(name = f)`. R functions cannot leave the session, so a simulation with one runs on one job, and says
#' so. For an outcome model in R see [ace_problem()], and for a propensity [ace_study()].
#'
#' @section Estimators, metrics and estimands:
#' A function `estimator(units)` goes wherever an estimator's name does. `units` is a list for the two arms of a
#' contrast: the standardised covariates `x`, `treated`, the outcomes `y`, and each unit's `probability` of treatment.
#' It returns the estimate and its standard error; or, for Student's t, `c(value = , se = , df = )`.
#'
#' A function `metric(study)` goes in a simulation's `metrics`, and returns one number, or one for each contrast.
#' `study` has the estimate's `value`, `se`, `lower`, `upper` and `truth`; the population's `x`, `weights`, `true_means`
#' and `true_effects`; and the intervals' `level`. The rest are functions. `means()` and `unit_effects()` give the
#' model's, `effects()` the table of [ace_estimate()], `design()` the settings, and `data()` the enrolled units' `x`,
#' `arm`, `probability` and outcomes.
#'
#' An `estimand` may be a function that turns propensities into weights. To name any of these functions, put it in a
#' named list: `metrics = list("pehe", worst = f)`.
#'
#' @examples
#' most_doubt <- function(posterior, context) posterior$variance
#' people <- data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50)
#' study <- ace_study("pool", pool = people, method = most_doubt)
#' ace_ask(study, 10)
#' @name ace_plug_ins
NULL
