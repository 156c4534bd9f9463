# Anything that runs replications.
run <- function(name, arguments, jobs, scheduler, resume, progress) {
  arguments <- with_callbacks(arguments)
  if (has_callback(arguments) && !(isTRUE(jobs == 1) && is.null(scheduler))) {
    message("R functions cannot leave this session, so this runs on one job.")
    jobs <- 1
    scheduler <- NULL
  }
  execution <- list(jobs = jobs, scheduler = scheduler, resume = as_path(resume), progress = shows_progress(progress))
  as_result(name, c(arguments, execution))
}

shows_progress <- function(progress, default = TRUE) {
  if (is.null(progress)) getOption("acecausal.progress", default) else progress
}

# A run that is resumed has its seed already.
run_seed <- function(seed, resume) {
  resumed <- !is.null(resume) && isTRUE(file.size(as_path(resume)) > 0)
  if (!is.null(seed) || !resumed) as_seed(seed)
}

# A result is plain data. What describes the table as a whole is kept with a copy of its rows, since dplyr and rbind()
# hand a table's attributes on to other rows.
as_result <- function(name, arguments) {
  found <- python("acecausal.simulations:tabulate", list(result = recipe(paste0("ace_py:", name), arguments)))
  table <- found$table
  if (!is.null(found$studies)) table$studies <- as_studies(found$studies)
  structure(table, class = c(found$class, "ace_result", "data.frame"), whole = found[c("table", "details", "text")])
}

whole <- function(result) {
  kept <- attr(result, "whole")
  rows <- kept$table
  if (identical(nrow(result), nrow(rows)) && identical(as.list(result)[names(rows)], as.list(rows))) kept
}

#' What a result holds beside its table
#'
#' @param result The whole data frame that a simulation, a plan or a check gave.
#' @return A list. A simulation has its `failures`, and `notes` where its methods did not meet on equal terms.
#'   A plan has the units `needed`, its `supposition`, and with
#'   `interims` its sizes `with_looks`. A regression check has `passed`, the `verdict`, the `changes` of decisions,
#'   `notes` and the whole `report` as text. A plug-in's check has `passed`.
#' @examples
#' ace_details(ace_simulate("gaussian:0,1", "bandit", replications = 5, jobs = 1))
#' @export
ace_details <- function(result) {
  if (is.null(whole(result))) {
    refuse("This needs the whole data frame that a simulation or a check gave, with no rows changed, added or removed.")
  }
  whole(result)$details
}

#' @export
print.ace_result <- function(x, ...) {
  print(as.data.frame(x), ...)
  writeLines(as.character(whole(x)$text))
  invisible(x)
}

#' @export
`[.ace_result` <- function(x, ...) {
  part <- NextMethod()
  if (is.data.frame(part)) attr(part, "whole") <- attr(x, "whole")
  part
}

#' @export
as.data.frame.ace_result <- function(x, ...) list2DF(unclass(x)[seq_along(x)], nrow(x))

#' @export
tidy.ace_result <- function(x, ...) as.data.frame(x)[names(x) != "studies"]
