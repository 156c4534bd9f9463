#' Ask for units and tell their outcomes
#'
#' Each call happens wholly or not at all. Outcomes may come late, and in any order. In a `"paired"` study a row is one
#' run, which its `id` and `arm` name together. `ace_fail()` logs that a run gave no outcome, so it is not awaited.
#'
#' @param study A study from [ace_study()] or [ace_open()].
#' @param n How many units or paired runs to choose, or units to assign in a bandit with no covariates. One by
#'   default.
#' @param arrivals A data frame of the units that have arrived. It may also be given in place of `n`.
#' @param outcomes A data frame with the columns `id` and `outcome`, and `arm` where arms are observed or runs are
#'   paired. A unit whose outcome is `NA` stays pending. An outcome may be a [survival::Surv()] object, an ordered
#'   factor or a labelled column, and secondary outcomes may come at other times.
#' @param key A name for this call. If the call is repeated with it, the same units come back and nobody is enrolled.
#' @param id,arm The run that failed.
#' @param message Why it failed.
#' @param confirm Whether to enrol more although a planned look has ended the study.
#' @inheritParams ace_study
#' @return `ace_ask()` gives a data frame of `id` and, where the study assigns, `arm` and the `probability` of that
#'   arm. The others give the study, invisibly.
#' @examples
#' people <- data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50)
#' study <- ace_study("pool", pool = people, seed = 1)
#' batch <- ace_ask(study, 12)
#' batch$outcome <- rnorm(12) + (batch$arm == "treatment")
#' study |> ace_tell(batch) |> ace_estimate()
#'
#' clinic <- ace_study("arrivals", covariates = ~age)
#' ace_ask(clinic, arrivals = people[1:2, ])
#' @export
ace_ask <- function(study, n = NULL, arrivals = NULL, real = NULL, key = NULL, confirm = FALSE) {
  if (is.list(n) && is.null(arrivals)) {
    return(ace_ask(study, arrivals = n, real = real, key = key, confirm = confirm))
  }
  handle(study)
  arrivals <- as_units(study, arrivals, "arrivals", lasting = !is.null(study$path))
  change(study, "ask", n = n, arrivals = arrivals, key = key, real = several(real), confirm = confirm)
}

#' @rdname ace_ask
#' @export
ace_tell <- function(study, outcomes, real = NULL) {
  outcomes <- as_told(study, outcomes, "outcomes")
  receipt <- change(study, "tell", outcomes = outcomes, real = several(real))
  if (!is.null(receipt)) message(receipt)
  invisible(study)
}

#' @rdname ace_ask
#' @export
ace_fail <- function(study, id, arm = NULL, message = "") {
  if (length(id) != 1 || length(arm) > 1) refuse("ace_fail() logs one run at a time.")
  change(study, "fail", id = as_ids(id), arm = arm, message = message)
  invisible(study)
}

#' Add, withdraw and correct units
#'
#' `ace_add()` records units that were run outside the design, such as a pilot. `ace_extend_pool()` adds candidates.
#' `ace_withdraw()` stops offering and awaiting units, whose outcomes still count: see [ace_exclude()]. `ace_amend()`
#' corrects an outcome, covariates, or an arm that was not assigned. All of it stays in the log, and no past assignment
#' changes.
#'
#' @inheritParams ace_ask
#' @param units A data frame. For `ace_add()` it has `id`, `arm` and `outcome`, and the covariates of units that are
#'   not in the pool.
#' @param ids,id The units' ids, or one unit's.
#' @param outcome,arm The right values. For another column than the primary outcome, give `list(column = value)`.
#' @param covariates The right values, as in `list(age = 54)`.
#' @param reason Why. An amendment requires one.
#' @return The study, invisibly.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:4, age = c(31, 58, 44, 67)))
#' study |>
#'   ace_add(data.frame(id = 1:2, arm = c("control", "treatment"), outcome = c(4.2, 51))) |>
#'   ace_amend(2, 5.1, reason = "typing error") |>
#'   ace_withdraw(3, reason = "moved away") |>
#'   ace_extend_pool(data.frame(id = 5, age = 39)) |>
#'   ace_status()
#' @export
ace_add <- function(study, units, real = NULL) {
  change(study, "add", units = as_told(study, units, "units"), real = several(real))
  invisible(study)
}

#' @rdname ace_add
#' @export
ace_extend_pool <- function(study, units, real = NULL) {
  change(study, "extend_pool", units = as_units(study, as_frame(units, "units"), "units"), real = several(real))
  invisible(study)
}

#' @rdname ace_add
#' @export
ace_withdraw <- function(study, ids, reason = "") change_units(study, "withdraw", ids, reason)

#' @rdname ace_add
#' @export
ace_amend <- function(study, id, outcome = NULL, reason = "", arm = NULL, real = NULL, covariates = NULL) {
  handle(study)
  if (inherits(outcome, "Surv")) outcome <- time_and_event(outcome, names(study$events)[1], study$events)
  # A name that is no column's, such as subsetting leaves, says nothing.
  if (any(names(outcome) %in% c(names(study$events), unlist(study$events), "exposure", study$settings$exposure))) {
    outcome <- as.list(outcome)
  }
  if (length(id) != 1 || any(lengths(c(if (is.list(outcome)) outcome else list(outcome), list(arm), covariates)) > 1)) {
    refuse("ace_amend() corrects one unit at a time.")
  }
  change(study, "amend",
    id = as_ids(id), outcome = outcome, reason = reason, arm = arm, covariates = by_name(covariates, "covariates"),
    real = several(real)
  )
  invisible(study)
}

#' Learn from earlier units
#'
#' Earlier patients, a registry or an observational study teach the model how outcomes depend on covariates, and never
#' the effect itself. The design then balances on what was learned. The history is stored with the study.
#'
#' @inheritParams ace_ask
#' @param history A data frame of covariates and outcomes, and optionally of arms. It may lack some covariates.
#' @return The study, invisibly. A message says how much of the history's variance its covariates explain.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50))
#' registry <- data.frame(age = runif(200, 20, 70))
#' ace_add_history(study, transform(registry, outcome = sqrt(age) + rnorm(200)))
#' @export
ace_add_history <- function(study, history, real = NULL) {
  message(change(study, "add_history", history = as_told(study, history, "history"), real = several(real))$text)
  invisible(study)
}

as_told <- function(study, table, name) {
  handle(study)
  as_outcomes(if (is.null(table)) as_frame(table, name) else table, name, study$events)
}

as_ids <- function(ids) {
  if (!inherits(ids, "integer64")) {
    return(unname(ids))
  }
  recipe("acecausal.tables:integer64", as_is = encode_column(ids, "ids"))
}

#' Read a table as people save it
#'
#' Reads CSV, TSV and Excel files, with any delimiter, decimal commas or a title above the header. Unlike
#' [read.csv()], it keeps ids such as `007` and categories such as `NA` as they were typed. It also reads `.csv.gz`,
#' `.dta`, `.sav` and `.parquet` files, in which a column whose values all have labels becomes a factor.
#'
#' @param path A file.
#' @param id The column of ids.
#' @param encoding The text's encoding. UTF-8 by default.
#' @param decimal `"."` or `","`, if the numbers leave it in doubt.
#' @param sheet The name of a workbook's sheet.
#' @param multiline Whether a quoted cell may run over lines that look like rows.
#' @return A data frame.
#' @examples
#' path <- tempfile(fileext = ".csv")
#' writeLines(c("id;outcome", "007;1,5", "7;"), path)
#' ace_read_table(path)
#' @export
ace_read_table <- function(path, id = "id", encoding = NULL, decimal = NULL, sheet = NULL, multiline = FALSE) {
  arguments <- list(path = as_path(path), id = id, encoding = encoding, decimal = decimal, sheet = sheet)
  python("acecausal.tables:read", c(arguments, multiline = multiline))
}
