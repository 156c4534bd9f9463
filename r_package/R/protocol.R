#' Take units out of the analysis, and put them back
#'
#' [ace_withdraw()] keeps a unit's outcome, as intention to treat requires. `ace_exclude()` takes the unit out of the
#' analysis, and `ace_reinstate()` undoes either. `ace_discontinue()` records that a unit stopped its treatment, and
#' its outcome is still awaited; `ace_reinstate()` undoes that if there is nothing else to undo. The log keeps it all.
#'
#' @inheritParams ace_add
#' @param ids The units' ids.
#' @param reason Why.
#' @return The study, invisibly.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:4, age = c(31, 58, 44, 67)))
#' batch <- ace_ask(study, 2)
#' ace_exclude(study, batch$id[1], reason = "was never eligible")
#' ace_reinstate(study, batch$id[1], reason = "eligible after all")
#' @export
ace_exclude <- function(study, ids, reason = "") change_units(study, "exclude", ids, reason)

#' @rdname ace_exclude
#' @export
ace_discontinue <- function(study, ids, reason = "") change_units(study, "discontinue", ids, reason)

#' @rdname ace_exclude
#' @export
ace_reinstate <- function(study, ids, reason = "") change_units(study, "reinstate", ids, reason)

change_units <- function(study, method, ids, reason) {
  if (is.null(ids) || is.list(ids)) refuse("`ids` must be a vector, such as batch$id.")
  change(study, method, ids = as_ids(ids), reason = reason)
  invisible(study)
}

#' Change a study's course
#'
#' `ace_close_arm()` gives an arm to nobody more, and `ace_add_arm()` opens a new one. Each comparison then uses only
#' the units that could have had either arm. `ace_close()` locks the study for good; it can still be read and analysed.
#'
#' @inheritParams ace_exclude
#' @param arm The arm's name.
#' @param cost The new arm's cost, if the others have one.
#' @param ratio The new arm's size over the first arm's, if their sizes differ.
#' @param confirm Whether to lock the study although outcomes are still awaited.
#' @return The study, invisibly.
#' @examples
#' study <- ace_study("arrivals", covariates = ~age, arms = c("placebo", "low"))
#' study |>
#'   ace_add_arm("high", reason = "a new dose") |>
#'   ace_close_arm("low", reason = "no effect") |>
#'   ace_close(reason = "out of money")
#' @export
ace_close_arm <- function(study, arm, reason = "") {
  change(study, "close_arm", arm = arm, reason = reason)
  invisible(study)
}

#' @rdname ace_close_arm
#' @export
ace_add_arm <- function(study, arm, reason = "", cost = NULL, ratio = NULL) {
  change(study, "add_arm", arm = arm, reason = reason, cost = cost, ratio = ratio)
  invisible(study)
}

#' @rdname ace_close_arm
#' @export
ace_close <- function(study, reason = "", confirm = FALSE) {
  change(study, "close", reason = reason, confirm = confirm)
  invisible(study)
}

#' A study's units as tables
#'
#' `ace_data()` has a row for each enrolled unit, with its id, arm, outcomes, standing and covariates, ready for
#' [lm()] or [write.csv()]. `ace_pending()` lists the units whose outcomes are awaited, as [ace_ask()] gave them.
#'
#' @inheritParams ace_ask
#' @return A data frame. The `arm` of `ace_data()` is a factor with the reference first.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 12, key = "week 1")
#' ace_tell(study, transform(batch[1:10, ], outcome = rnorm(10)))
#' ace_pending(study)
#' coef(lm(outcome ~ arm + age, ace_data(study)))
#' @export
ace_data <- function(study) with_times(study_method(study, "data"))

#' @rdname ace_data
#' @export
ace_pending <- function(study) with_times(study_method(study, "pending"))

with_times <- function(table, name = if ("ace_enrolled" %in% names(table)) "ace_enrolled" else "enrolled") {
  times <- unique(table[[name]]) # A batch shares its time, and parsing is slow.
  table[[name]] <- as.POSIXct(times, "UTC", "%Y-%m-%dT%H:%M:%S")[match(table[[name]], times)]
  table
}
