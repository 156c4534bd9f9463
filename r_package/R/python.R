the <- new.env(parent = emptyenv())

.onLoad <- function(libname, pkgname) {
  project <- python_project()
  wanted <- project$dependencies
  # Once its Python runs, reticulate drops the whole request if it restates one package, as numpy>=2.0 does its numpy.
  # start_python() still checks the versions of those that are left out.
  if (reticulate::py_available()) wanted <- wanted[!bare_name(wanted) %in% bare_name(reticulate::py_require()$packages)]
  reticulate::py_require(wanted, python_version = project$`requires-python`)
}

bare_name <- function(requirements) sub("[^[:alnum:]._-].*", "", requirements)

python_folder <- function() system.file("python", package = "acecausal")

python_project <- function() RcppTOML::parseTOML(file.path(python_folder(), "project.toml"))$project

start_python <- function() {
  config <- tryCatch(reticulate::py_config(), error = function(error) {
    refuse("Python did not start: ", conditionMessage(error), "\n", python_remedy())
  })
  project <- python_project()
  if (config$version < sub(">=", "", project$`requires-python`)) {
    refuse(
      "acecausal needs Python ", project$`requires-python`, ", but ", config$python, " is ", format(config$version),
      ". ", python_remedy()
    )
  }
  # The folder stays on the path, from which parallel workers take theirs.
  reticulate::import("sys", convert = FALSE)$path$insert(0L, python_folder())
  unmet <- unlist(reticulate::import("acecausal.requirements")$unmet(as.list(project$dependencies)))
  if (length(unmet)) {
    refuse(
      "The Python at ", config$python, " lacks packages that acecausal needs. Run this in a terminal:\n  ",
      shQuote(config$python), " -m pip install ", paste(shQuote(unmet), collapse = " "), "\n", python_remedy()
    )
  }
  check_version(reticulate::import("ace_py"))
  tidy_up <- reticulate::import("acecausal.leaving")$tidy_up
  reg.finalizer(globalenv(), function(session) if (reticulate::py_available()) tidy_up(), onexit = TRUE)
  reticulate::import("acecausal.calls")$answer
}

python_remedy <- function() {
  paste(
    "To use another Python, restart R and set RETICULATE_PYTHON to its path before the first call;",
    "or set it to \"managed\" for reticulate's own, which needs the internet the first time."
  )
}

check_version <- function(module) {
  own <- unname(getNamespaceVersion("acecausal"))
  if (!identical(module$`__version__`, own)) {
    refuse(
      "acecausal ", own, " needs the same version of ace_py, but ", dirname(module$`__file__`), " is version ",
      module$`__version__`, ". Restart R and use acecausal before importing ace_py, or install acecausal again."
    )
  }
}

# A call for Python to make. It is plain data, so it can be saved, and be an argument of another.
# NULL arguments are left out, so that each default is stated once, in Python. `as_is` needs no conversion.
recipe <- function(name, arguments = list(), as_is = NULL) {
  structure(list(.call = name, arguments = encode_arguments(arguments), as_is = as_is), class = "ace_recipe")
}

# `keep` sees the result before any warning is signalled, since a handler may not let this function finish.
python <- function(name, arguments = list(), keep = identity) {
  if (is.null(the$answer)) the$answer <- start_python()
  request <- unclass(recipe(name, arguments))
  the$failure <- the$signalled <- NULL
  reply <- the$answer(request)
  if (isTRUE(reply$abandoned) && !is.null(the$signalled)) signalCondition(the$signalled)
  value <- if (is.null(reply$error)) keep(decode(reply$value))
  for (text in reply$warnings) notify(text)
  if (!is.null(reply$error)) refuse(reply$error, parent = the$failure)
  value
}

notify <- function(...) warning(warningCondition(paste0(...), class = "ace_warning"))

refuse <- function(..., parent = NULL) {
  stop(errorCondition(paste0(...), parent = parent, class = "ace_error"))
}

# Bad input is refused where it is written, and not at first use.
checked <- function(name, arguments) {
  made <- recipe(name, arguments)
  python("acecausal.calls:check", list(made = made))
  made
}

#' @export
print.ace_recipe <- function(x, ...) {
  cat("<ACE ", chartr("_", " ", sub(".*:", "", x$.call)), ">\n", sep = "")
  invisible(x)
}
