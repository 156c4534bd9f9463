#' Run the whole loop on a function or a command
#'
#' The study chooses each run, makes it, and stores its result at once. Pending runs come first, so the same call
#' resumes after an interrupt. An error, a time-out or a result that is no outcome is logged as a failed run. If one run
#' after another fails, the call stops.
#'
#' With several `jobs` or a `timeout`, each run of a function has a new R session. That session gets the attached
#' packages, and the global variables and functions that `f` names.
#'
#' @inheritParams ace_ask
#' @param f A function of `unit`, a list of the id and covariates, and `arm`. It returns the outcome, or a named list of
#'   the outcome's columns. Or a command, such as `c("./bench", "{arm}", "{size}")`, whose last line of output is read.
#'   No shell is involved.
#' @param runs Stop when the study has this many runs in all, earlier and failed ones included. By default, its budget.
#' @param width Stop when every contrast's interval is this narrow.
#' @param confidence With the method `"best-arm"`, stop when the leader has this chance of being within the tolerance of
#'   the best.
#' @param jobs How many runs are made at once. By default one, or one for each thread of a Dask cluster.
#' @param timeout The seconds after which a run is killed, and fails.
#' @param retry Whether to make the failed runs again.
#' @param scheduler The address of a Dask scheduler, on whose workers a command runs.
#' @param progress Whether to show a progress bar. By default the option `acecausal.progress`, or else `TRUE`.
#' @return A list of why it `stopped`, the runs `made` by this call, the study's `runs` in all, and data frames of the
#'   `estimates` and the `failures`.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, size = (1:60 * 7) %% 50), seed = 1)
#' measure <- function(unit, arm) sqrt(unit$size) + (arm == "treatment") + rnorm(1, sd = 0.1)
#' ace_execute(study, measure, runs = 20)
#' @export
ace_execute <- function(study, f, runs = NULL, width = NULL, confidence = NULL, jobs = NULL, timeout = NULL,
                        retry = FALSE, scheduler = NULL, progress = NULL) {
  handle(study)
  if (!is.function(f)) {
    if (!is.character(f)) refuse('`f` must be a function of a unit and an arm, or a command: c("./bench", "{arm}").')
    task <- several(f)
  } else if (!is.null(scheduler)) {
    refuse("An R function cannot be sent to Dask. Put it in a script, and give the command that runs it.")
  } else if (is.null(timeout) && all(jobs == 1)) {
    run <- function(request) without_jumps(answer_run(f, request))
    task <- recipe("acecausal.execution:in_session", as_is = list(run = run))
  } else {
    task <- in_new_session(f, withr::local_tempfile())
  }
  # R's copy of a journal in memory must have the finished runs, even after an interrupt.
  if (is.null(study$path)) withr::defer(change(study, "pending"))
  as_statement(python("acecausal.execution:execute", list(
    study = handle(study), task = task, runs = runs, width = width, confidence = confidence, jobs = jobs,
    timeout = timeout, retry = retry, scheduler = scheduler, progress = shows_progress(progress)
  )))
}

# From JSON to JSON. It also runs in sessions that have not loaded this package.
answer_run <- function(f, request) {
  request <- jsonlite::parse_json(request)
  unit <- lapply(request$unit, function(value) if (is.null(value)) NA else value)
  # R's integers overflow at 2^31.
  unit[-1] <- lapply(unit[-1], function(value) if (is.integer(value)) as.double(value) else value)
  as_json <- function(reply) {
    as.character(jsonlite::toJSON(reply, auto_unbox = TRUE, digits = I(17), na = "null", null = "null"))
  }
  tryCatch(
    {
      value <- f(unit, request$arm)
      # A single number often has a name, such as system.time() leaves, which is no column's.
      if (is.list(value) || (length(value) > 1 && !is.null(names(value)))) value <- as.list(value)
      as_json(list(value = value))
    },
    error = function(error) as_json(list(failure = paste("Error:", conditionMessage(error))))
  )
}

in_new_session <- function(f, file) {
  job <- list(f = f, globals = globals_of(f), packages = rev(setdiff(.packages(), "acecausal")), answer = answer_run)
  job$libraries <- .libPaths()
  environment(job$answer) <- baseenv()
  saveRDS(job, file, compress = FALSE)
  script <- system.file("execute.R", package = "acecausal")
  recipe("acecausal.execution:InNewSession", list(arguments = c(file.path(R.home("bin"), "Rscript"), script, file)))
}

# The global variables that a function names, and those that the functions which it calls name.
globals_of <- function(f) {
  globals <- list()
  functions <- list(f)
  done <- 0
  while (done < length(functions)) {
    own <- functions[[done <- done + 1]]
    if (is.primitive(own)) next
    for (name in unique(c(all.names(body(own)), unlist(lapply(formals(own), all.names))))) {
      if (is.null(value <- own_value(name, environment(own)))) next
      if (identical(value, globalenv()[[name]])) globals[[name]] <- value
      if (is.function(value) && !any(vapply(functions, identical, NA, value))) functions <- c(functions, value)
    }
  }
  globals
}
