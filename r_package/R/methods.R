#' R's usual methods for a study
#'
#' @param object,x A study.
#' @param level,conf.level The interval's coverage.
#' @param conf.int Accepted for broom's sake. The interval is always given.
#' @param estimator,scale,outcome As in [ace_estimate()].
#' @param parm Which contrasts, by name or position. By default, all.
#' @param newdata A data frame of covariates. By default, the study's population.
#' @param type `"effect"` for [ace_unit_effects()], `"policy"` for [ace_policy()], or `"response"` for each unit's
#'   expected outcome under each arm.
#' @param arm With `type = "response"`, the arms to predict for. By default, all.
#' @param ... For `predict()`, passed on to those functions. Otherwise unused.
#' @return `summary()` gives a list of the `status` and the `estimates`; `coef()` a named vector of effects; and
#'   `confint()` and `vcov()` matrices. `nobs()` counts the outcomes that the estimate used. `fitted()` and
#'   `residuals()` are the model's, for each of its outcomes under the unit's own arm, named by id. `as.data.frame()`
#'   gives the enrolled units with their arms, outcomes and covariates, and `augment()` adds `.fitted` and `.resid`;
#'   with `newdata` it adds each arm's expected outcome. `tidy()` and `glance()` give broom's data frames.
#'   `tidy()` has a column of `notes` if anything limits the estimates.
#'   For a ratio, `std.error` is that of its logarithm. `vcov()` is only for the primary outcome's differences.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' summary(study)
#' coef(study)
#' confint(study, level = 0.9)
#' tidy(study)
#' predict(study, data.frame(age = c(30, 60)))
#' predict(study, data.frame(age = 30), type = "response")
#' vcov(study)
#' glance(study)
#' head(augment(study))
#' @export
summary.ace_study <- function(object, level = NULL, ...) {
  chkDots(...)
  status <- ace_status(object, level = level)
  estimates <- if (!is.null(status[["width"]])) ace_estimates(object, level)
  structure(list(status = status, estimates = estimates), class = "summary.ace_study")
}

#' @export
print.summary.ace_study <- function(x, digits = 4, ...) {
  print(x$status)
  if (!is.null(x$estimates)) {
    cat("\nEffects (", x$estimates$estimand[1], " over ", x$estimates$population[1], "):\n", sep = "")
    several <- length(unique(x$estimates$outcome)) > 1
    shown <- x$estimates[c(if (several) "outcome", "contrast", "estimator", "value", "se", "lower", "upper", "n")]
    print(shown, digits = digits, row.names = FALSE)
    writeLines(sprintf("Note: %s", setdiff(x$estimates$notes, "")))
  }
  invisible(x)
}

#' @export
print.ace_study <- function(x, ...) {
  counts <- study_function(x, "counts")
  cat(
    "ACE study ", if (is.null(x$path)) "in memory" else paste("at", x$path), "\n",
    "Scenario ", x$settings$scenario, ", method ", x$settings$method, ", arms ", toString(counts$arms), "\n",
    counts$enrolled, " enrolled: ", counts$pending, " pending, ", counts$completed, " completed, ",
    counts$withdrawn, " withdrawn\n",
    sep = ""
  )
  invisible(x)
}

#' @rdname summary.ace_study
#' @importFrom stats coef
#' @export
coef.ace_study <- function(object, estimator = NULL, scale = NULL, outcome = NULL, ...) {
  chkDots(...)
  effects <- study_function(object, "effects", estimator = estimator, scale = scale, outcome = outcome)
  stats::setNames(effects$value, effects$contrast)
}

#' @rdname summary.ace_study
#' @importFrom stats confint
#' @export
confint.ace_study <- function(object, parm, level = NULL, estimator = NULL, scale = NULL, outcome = NULL, ...) {
  chkDots(...)
  effects <- study_function(object, "effects", level = level, estimator = estimator, scale = scale, outcome = outcome)
  tails <- paste(format(50 + c(-50, 50) * effects$level[1], trim = TRUE), "%")
  limits <- matrix(c(effects$lower, effects$upper), ncol = 2, dimnames = list(effects$contrast, tails))
  if (!missing(parm) && is.character(parm) && !all(parm %in% effects$contrast)) {
    refuse("`parm` must be among the contrasts: ", toString(effects$contrast), ".")
  }
  limits[parm, , drop = FALSE]
}

#' @rdname summary.ace_study
#' @importFrom stats predict
#' @export
predict.ace_study <- function(object, newdata = NULL, type = c("effect", "policy", "response"), arm = NULL, ...) {
  type <- if (missing(type) && !is.null(arm)) "response" else match.arg(type)
  if (!is.null(arm) && type != "response") refuse('`arm` is only for type = "response".')
  switch(type,
    response = arm_means(object, newdata, arm, ...),
    effect = ace_unit_effects(object, newdata, ...),
    policy = ace_policy(object, newdata, ...)
  )
}

arm_means <- function(study, units, arm = NULL, level = NULL, real = NULL) {
  means <- study_function(study, "arm_means", units = as_described(study, units), level = level, real = several(real))
  if (!all(arm %in% means$arm)) refuse("`arm` must be among ", toString(unique(means$arm)), ".")
  if (is.null(arm)) means else `row.names<-`(means[means$arm %in% arm, ], NULL)
}

#' @rdname summary.ace_study
#' @importFrom stats vcov
#' @export
vcov.ace_study <- function(object, estimator = NULL, ...) {
  if (any(c("scale", "outcome") %in% names(list(...)))) {
    refuse("vcov() is for the primary outcome's differences. tidy() gives standard errors for a `scale` or `outcome`.")
  }
  chkDots(...)
  as_square(study_function(object, "vcov", estimator = estimator))
}

#' @rdname summary.ace_study
#' @importFrom stats nobs
#' @export
nobs.ace_study <- function(object, estimator = NULL, outcome = NULL, ...) {
  study_function(object, "effects", estimator = estimator, outcome = outcome)$n[1]
}

#' @rdname summary.ace_study
#' @importFrom stats fitted
#' @export
fitted.ace_study <- function(object, ...) {
  chkDots(...)
  fitted_column(object, "fitted")
}

#' @rdname summary.ace_study
#' @importFrom stats residuals
#' @export
residuals.ace_study <- function(object, ...) {
  chkDots(...)
  fitted_column(object, "residual")
}

fitted_column <- function(study, name) {
  found <- study_function(study, "fitted_values")
  stats::setNames(found[[name]], found$id)
}

#' @rdname summary.ace_study
#' @export
as.data.frame.ace_study <- function(x, ...) {
  units <- study_function(x, "enrolled")
  covariates <- ace_covariates(x)
  list2DF(c(units, covariates[match(units$id, covariates[[1]]), -1, drop = FALSE]))
}

#' @importFrom generics tidy
#' @export
generics::tidy

#' @importFrom generics glance
#' @export
generics::glance

#' @importFrom generics augment
#' @export
generics::augment

#' @rdname summary.ace_study
#' @export
tidy.ace_study <- function(x, conf.level = NULL, # nolint: object_name_linter. broom's name.
                           estimator = NULL, scale = NULL, outcome = NULL,
                           conf.int = TRUE, ...) { # nolint: object_name_linter. broom's name.
  chkDots(...)
  effects <- study_function(x, "effects", level = conf.level, estimator = estimator, scale = scale, outcome = outcome)
  columns <- c(
    term = "contrast", estimate = "value", std.error = "se", conf.low = "lower", conf.high = "upper",
    p.value = "p_value", notes = if (any(nzchar(effects$notes))) "notes"
  )
  stats::setNames(effects[columns], names(columns))
}

#' @rdname summary.ace_study
#' @export
glance.ace_study <- function(x, ...) {
  chkDots(...)
  status <- ace_status(x)
  facts <- unclass(status)[c("scenario", "method", "enrolled", "pending", "completed", "withdrawn")]
  known <- !is.null(status[["width"]])
  data.frame(facts, nobs = if (known) nobs(x) else NA_integer_, width = if (known) status[["width"]] else NA_real_)
}

#' @rdname summary.ace_study
#' @export
augment.ace_study <- function(x, newdata = NULL, ...) {
  chkDots(...)
  if (!is.null(newdata)) {
    means <- arm_means(x, newdata)
    newdata <- as_frame(newdata, "newdata")
    for (arm in unique(means$arm)) newdata[[paste0(".fitted_", arm)]] <- means$value[means$arm == arm]
    return(newdata)
  }
  units <- as.data.frame(x)
  found <- study_function(x, "fitted_values")
  units[c(".fitted", ".resid")] <- found[match(units[[1]], found$id), c("fitted", "residual")]
  units
}
