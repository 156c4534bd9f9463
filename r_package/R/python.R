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
  unmet <- unlist(own_module("requirements")$unmet(as.list(project$dependencies)))
  if (length(unmet)) {
    refuse(
      "The Python at ", config$python, " lacks packages that acecausal needs. Run this in a terminal:\n  ",
      shQuote(config$python), " -m pip install ", paste(shQuote(unmet), collapse = " "), "\n", python_remedy()
    )
  }
  import_ace_py()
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

# Python's path is left as it was, so it still shows which ace_py the user's own import would find.
own_module <- function(name) reticulate::import_from_path(paste0("acecausal.", name), python_folder())

import_ace_py <- function() {
  named <- Sys.getenv("ACE_PY_PATH")
  root <- normalizePath(if (nzchar(named)) named else python_folder(), mustWork = FALSE)
  folder <- file.path(root, "ace_py")
  if (!file.exists(file.path(folder, "__init__.py"))) {
    refuse("ACE_PY_PATH must name the folder that holds ace_py, such as a clone. There is no ace_py in ", root, ".")
  }
  rival <- own_module("copies")$rival(folder)
  rivalry <- paste0(
    "acecausal runs the ace_py in ", root, ", and the one in ", dirname(c(rival$folder, "")[1]), " differs from it. ",
    "To run that one, set ACE_PY_PATH to its folder before the first call."
  )
  if (isTRUE(rival$imported)) refuse(rivalry, " It is imported already, so to run the first, restart R.")
  # The folders stay on the path, from which parallel workers take theirs.
  for (each in c(python_folder(), root)) reticulate::import("sys", convert = FALSE)$path$insert(0L, each)
  own <- unname(getNamespaceVersion("acecausal"))
  if (!identical(found <- reticulate::import("ace_py")$`__version__`, own)) {
    refuse("acecausal ", own, " needs the same version of ace_py, but ", folder, " is version ", found, ".")
  }
  if (!is.null(rival)) message(rivalry)
}

#' Which Python and which ace_py run
#'
#' The package runs its own copy of the Python package `ace_py`, whatever else is installed or is on `PYTHONPATH`. To
#' run a copy that you have changed, set the environment variable `ACE_PY_PATH` to the folder that holds it, such as a
#' clone, before the first call. Parallel workers inherit the choice.
#'
#' If Python would find a copy with other source, the first call names both in a message. If that copy is imported
#' already, the call stops.
#'
#' @return A list of the `python` program, the `folder` of `ace_py` and its `version`.
#' @examples
#' ace_python()
#' @export
ace_python <- function() {
  found <- python("acecausal.calls:running")
  c(list(python = reticulate::py_exe()), found)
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
  for (note in reply$warnings) warning(decode(note))
  if (!is.null(reply$error)) refuse(reply$error$.error, parent = the$failure, class = reply$error$class)
  value
}

as_note <- function(text, class = NULL) warningCondition(text, class = c(unlist(class), "ace_warning"))

notify <- function(...) warning(as_note(paste0(...)))

refuse <- function(..., parent = NULL, class = NULL) {
  stop(errorCondition(paste0(...), parent = parent, class = c(unlist(class), "ace_error")))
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
