#' R's usual methods for a study
#'
#' @param object,x A study.
#' @param level,conf.level The interval's coverage.
#' @param estimator As in [ace_estimate()].
#' @param parm Which contrasts, by name or position. By default, all.
#' @param newdata A data frame of covariates. By default, the study's population.
#' @param type `"effect"` for [ace_unit_effects()], or `"policy"` for [ace_policy()].
#' @param ... For `predict()`, passed on to those functions. Otherwise unused.
#' @return `summary()` gives a list of the `status` and the `estimates`; `coef()` a named vector of effects; and
#'   `confint()` a matrix. `tidy()` gives a data frame with broom's column names, and `as.data.frame()` one of the
#'   enrolled units with their arms, outcomes and covariates.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' summary(study)
#' coef(study)
#' confint(study, level = 0.9)
#' tidy(study)
#' predict(study, data.frame(age = c(30, 60)))
#' head(as.data.frame(study))
#' @export
summary.ace_study <- function(object, level = 0.95, ...) {
  status <- ace_status(object, level = level)
  estimates <- if (!is.null(status[["width"]])) ace_estimates(object, level)
  structure(list(status = status, estimates = estimates), class = "summary.ace_study")
}

#' @export
print.summary.ace_study <- function(x, digits = 4, ...) {
  print(x$status)
  if (!is.null(x$estimates)) {
    cat("\nEffects (", x$estimates$estimand[1], " over ", x$estimates$population[1], "):\n", sep = "")
    shown <- x$estimates[c("contrast", "estimator", "value", "se", "lower", "upper", "n")]
    print(shown, digits = digits, row.names = FALSE)
  }
  invisible(x)
}

#' @export
print.ace_study <- function(x, ...) {
  units <- study_function(x, "enrolled")
  waiting <- is.na(units$outcome)
  cat(
    "ACE study ", if (is.null(x$path)) "in memory" else paste("at", x$path), "\n",
    "Scenario ", x$settings$scenario, ", method ", x$settings$method, ", arms ", toString(x$settings$arms), "\n",
    nrow(units), " enrolled: ", sum(waiting & !units$withdrawn), " pending, ", sum(!waiting & !units$withdrawn),
    " completed, ", sum(units$withdrawn), " withdrawn\n",
    sep = ""
  )
  invisible(x)
}

#' @rdname summary.ace_study
#' @importFrom stats coef
#' @export
coef.ace_study <- function(object, estimator = NULL, ...) {
  effects <- study_function(object, "effects", estimator = estimator)
  stats::setNames(effects$value, effects$contrast)
}

#' @rdname summary.ace_study
#' @importFrom stats confint
#' @export
confint.ace_study <- function(object, parm, level = 0.95, estimator = NULL, ...) {
  effects <- study_function(object, "effects", level = level, estimator = estimator)
  tails <- paste(format(50 + c(-50, 50) * level, trim = TRUE), "%")
  limits <- matrix(c(effects$lower, effects$upper), ncol = 2, dimnames = list(effects$contrast, tails))
  limits[parm, , drop = FALSE]
}

#' @rdname summary.ace_study
#' @importFrom stats predict
#' @export
predict.ace_study <- function(object, newdata = NULL, type = c("effect", "policy"), ...) {
  switch(match.arg(type),
    effect = ace_unit_effects(object, newdata, ...),
    policy = ace_policy(object, newdata, ...)
  )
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

#' @rdname summary.ace_study
#' @export
tidy.ace_study <- function(x, conf.level = 0.95, estimator = NULL, ...) { # nolint: object_name_linter. broom's name.
  effects <- study_function(x, "effects", level = conf.level, estimator = estimator)
  columns <- c(term = "contrast", estimate = "value", std.error = "se", conf.low = "lower", conf.high = "upper")
  stats::setNames(effects[columns], names(columns))
}
