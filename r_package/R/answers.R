#' Estimate effects
#'
#' `ace_estimate()` gives one effect. `ace_estimates()` gives every contrast, by the default estimator and then by
#' each other one that applies. `ace_unit_effects()` gives the effect expected at each unit's covariates. None of them
#' changes the study.
#'
#' @inheritParams ace_ask
#' @param contrast With more than two arms, which comparison: `"b - a"` or `c("b", "a")`.
#' @param level The interval's coverage. This, the `estimator` and the `scale` are by default the design's.
#' @param estimator `"model"`, `"aipw"`, `"sequence"` (valid however often one looks), `"difference"` or `"ancova"`;
#'   or a function: see [ace_plug_ins].
#' @param scale `"difference"`, `"ratio"`, `"odds-ratio"`, `"hazard-ratio"` or `"survival"`.
#' @param outcome The name of a secondary outcome. By default, the primary one.
#' @param among `"compliers"`, for the effect in the units that take the treatment if and only if they are assigned
#'   to it. The study needs `received`.
#' @param confirm With `among`, `TRUE` goes ahead even if most controls are said to have taken the treatment.
#' @param by A covariate, by name or as a formula, for a row in each of its subgroups and a test that they differ.
#' @param units A data frame of covariates. By default, the study's population.
#' @return A data frame with `value`, `se`, `lower` and `upper`, and columns that say what was estimated. Its `notes`
#'   hold whatever limits an effect, and each is also a warning with a class of its own, such as `ace_uneven_loss`.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' ace_estimate(study)
#' ace_estimates(study)[c("estimator", "value", "lower", "upper")]
#' ace_unit_effects(study, data.frame(age = c(30, 60)))
#' @export
ace_estimate <- function(study, contrast = NULL, level = NULL, estimator = NULL, scale = NULL, outcome = NULL,
                         among = NULL, confirm = FALSE) {
  study_function(study, "estimate",
    contrast = unname(contrast), level = level, estimator = estimator, scale = scale, outcome = outcome, among = among,
    confirm = confirm
  )
}

#' @rdname ace_estimate
#' @export
ace_estimates <- function(study, level = NULL, estimator = NULL, scale = NULL, by = NULL, outcome = NULL) {
  by <- unlist(as_names(by, "by"))
  study_method(study, "estimates", level = level, estimator = estimator, scale = scale, by = by, outcome = outcome)
}

#' @rdname ace_estimate
#' @export
ace_unit_effects <- function(study, units = NULL, level = NULL, real = NULL) {
  study_method(study, "unit_effects", units = as_described(study, units), level = level, real = several(real))
}

# Units that are only described need no propensity, and their row names are mere labels.
as_described <- function(study, units) suppressWarnings(as_units(study, units, "units", NULL), "ace_warning")

#' Compare arms
#'
#' `ace_arm_values()` estimates the mean outcome had everyone been given each arm, corrected for the study's own
#' choices. `ace_arm_beliefs()` gives the beliefs that drive a bandit, with each arm's chance of being best.
#' `ace_policy()` gives the arm expected to be best for each unit, and `ace_policy_value()` what that gains over the
#' first arm, judged on units that did not teach it. `ace_randomisation_test()` tests that no arm made any
#' difference to anyone, by running the design again with new coins.
#'
#' @inheritParams ace_estimate
#' @param better `"higher"` or `"lower"`, if the study does not say.
#' @param share The greatest share of the units that the policy may take off the first arm.
#' @param draws How many times to run the design again. By default, up to 199, until the answer is plain.
#' @inheritParams ace_simulate
#' @return A data frame.
#' @examples
#' study <- ace_study("bandit", arms = c("a", "b"), better = "higher", seed = 1)
#' for (day in 1:4) {
#'   batch <- ace_ask(study, 10)
#'   ace_tell(study, transform(batch, outcome = rnorm(10) + (arm == "b")))
#' }
#' ace_arm_values(study)
#' ace_arm_beliefs(study)
#' head(ace_policy(study), 1)
#' ace_randomisation_test(study, draws = 19)
#' @export
ace_arm_values <- function(study, level = NULL) study_method(study, "arm_values", level = level)

#' @rdname ace_arm_values
#' @export
ace_arm_beliefs <- function(study, level = NULL) study_function(study, "arm_beliefs", level = level)

#' @rdname ace_arm_values
#' @export
ace_policy <- function(study, units = NULL, better = NULL, real = NULL) {
  study_method(study, "policy", units = as_described(study, units), better = better, real = several(real))
}

#' @rdname ace_arm_values
#' @export
ace_policy_value <- function(study, share = NULL, better = NULL, level = NULL) {
  study_function(study, "policy_value", share = share, better = better, level = level)
}

#' @rdname ace_arm_values
#' @export
ace_randomisation_test <- function(study, draws = NULL, jobs = NULL, progress = interactive()) {
  if (has_callback(study$plug_ins)) jobs <- 1
  study_function(study, "randomisation_test", draws = draws, jobs = jobs, progress = progress)
}

#' Rank the arms of a paired study
#'
#' Gives the open arms, best first. The figures allow for the picking of a winner.
#'
#' @inheritParams ace_estimate
#' @return A data frame: each `arm`; its `mean` over the pool, from `lower` to `upper`; `chance_best`, the chance that
#'   it is within the study's tolerance of the best; its `runs`; and its `gain` over the study's first arm, from
#'   `gain_lower` to `gain_upper`.
#' @examples
#' pool <- data.frame(id = 1:50, size = runif(50))
#' study <- ace_study("paired", pool = pool, arms = c("a", "b", "c"), seed = 1,
#'                    method = "best-arm", better = "higher")
#' for (day in 1:4) {
#'   runs <- ace_ask(study, 10)
#'   ace_tell(study, transform(runs, outcome = pool$size[id] + rnorm(10) + (arm == "b")))
#' }
#' ace_ranking(study)
#' @export
ace_ranking <- function(study, level = NULL) study_method(study, "ranking", level = level)

#' Take a planned look
#'
#' For a study with `interims`, `better`, and a `budget` or a number of `events`. It tests for efficacy with O'Brien and
#' Fleming's spending, at the information reached, and logs the look. The final analysis is a look too. After an early
#' stop, the primary analysis allows for the looks.
#'
#' @inheritParams ace_ask
#' @param confirm Whether to take more looks than were planned, or a decisive one while outcomes seem untold.
#' @return A list that prints as a sentence. Its `decision` is `"continue"`, `"efficacy"`, `"futility"` or `"harm"`.
#'   `comparisons` is a data frame of each contrast's own test and decision.
#' @examples
#' people <- data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50)
#' study <- ace_study("pool", people, budget = 40, interims = 0.5, better = "higher", seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' ace_interim(study)
#' @export
ace_interim <- function(study, confirm = FALSE) as_statement(change(study, "interim", confirm = confirm))

#' Look into a study
#'
#' `ace_status()` gives the counts, the interval's width, and about how many more outcomes reach a `width`.
#' `ace_verify()` replays the log, and checks that each decision follows from the seed and from what was known then.
#' `ace_scores()` gives each candidate's worth as the next unit, `ace_log()` every entry of the log, `ace_covariates()`
#' every unit's covariates, and `ace_population()` those of the units that the estimate is about.
#'
#' @inheritParams ace_estimate
#' @param width The width of interval that is wanted.
#' @return `ace_status()` and `ace_verify()` give lists that print as sentences; `ace_verify(study)$ok` says whether
#'   all is well. The others give data frames.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' ace_status(study, width = 1.5)
#' ace_verify(study)
#' head(ace_scores(study))
#' tail(ace_log(study), 2)
#' @export
ace_status <- function(study, width = NULL, level = NULL) {
  as_statement(study_function(study, "status", width = width, level = level))
}

#' @rdname ace_status
#' @export
ace_verify <- function(study) as_statement(study_function(study, "verify"))

#' @rdname ace_status
#' @export
ace_scores <- function(study) study_method(study, "scores")

#' @rdname ace_status
#' @export
ace_log <- function(study) with_times(study_method(study, "log"), "time")

#' @rdname ace_status
#' @export
ace_covariates <- function(study) study_method(study, "covariates")

#' @rdname ace_status
#' @export
ace_population <- function(study) study_method(study, "population")

as_statement <- function(facts) structure(facts[names(facts) != "text"], text = facts$text, class = "ace_statement")

#' @export
print.ace_statement <- function(x, ...) {
  writeLines(attr(x, "text"))
  invisible(x)
}
