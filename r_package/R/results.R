# Anything that runs replications.
run <- function(name, arguments, jobs, scheduler, resume, progress) {
  arguments <- with_callbacks(arguments)
  if (has_callback(arguments) && !(isTRUE(jobs == 1) && is.null(scheduler))) {
    message("R functions cannot leave this session, so this runs on one job.")
    jobs <- 1
    scheduler <- NULL
  }
  as_result(name, c(arguments, list(jobs = jobs, scheduler = scheduler, resume = as_path(resume), progress = progress)))
}

# A run that is resumed has its seed already.
run_seed <- function(seed, resume) {
  resumed <- !is.null(resume) && isTRUE(file.size(as_path(resume)) > 0)
  if (!is.null(seed) || !resumed) as_seed(seed)
}

# The data frame keeps the whole result beside it, for plots and details.
as_result <- function(name, arguments) {
  found <- python("acecausal.simulations:tabulate", list(result = recipe(paste0("ace_py:", name), arguments)))
  structure(found$table,
    class = c("ace_result", "data.frame"), source = name, handle = found$handle, details = found$details,
    text = found$text
  )
}

result_handle <- function(result) {
  ace_details(result)
  if (reticulate::py_is_null_xptr(attr(result, "handle"))) {
    refuse("A saved result keeps only its table and details. Run it again with its seed, or from its `resume` file.")
  }
  attr(result, "handle")
}

#' What a result holds beside its table
#'
#' @param result The whole data frame that a simulation, a plan or a check gave.
#' @return A list. A simulation has its `failures`. A plan has the units `needed`, its `supposition`, and with
#'   `interims` its sizes `with_looks`. A regression check has `passed`, the `verdict`, the `changes` of decisions and
#'   `notes`. A plug-in's check has `passed`.
#' @examples
#' ace_details(ace_simulate("gaussian:0,1", "bandit", replications = 5, jobs = 1))
#' @export
ace_details <- function(result) {
  if (is.null(attr(result, "details"))) refuse("This needs the whole data frame that a simulation or a check gave.")
  attr(result, "details")
}

#' @export
print.ace_result <- function(x, ...) {
  print(as.data.frame(x), ...)
  writeLines(as.character(attr(x, "text")))
  invisible(x)
}

#' @export
as.data.frame.ace_result <- function(x, ...) list2DF(unclass(x)[seq_along(x)])

# A part of the table, or a longer one, no longer matches the result beside it.
#' @export
`[.ace_result` <- function(x, ...) as.data.frame(x)[...]

#' @export
rbind.ace_result <- function(...) do.call(rbind, lapply(list(...), as.data.frame))

#' @export
tidy.ace_result <- function(x, ...) as.data.frame(x)
