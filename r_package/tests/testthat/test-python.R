test_that("library() starts no Python, and asks for the dependencies but never for ace-causal", {
  found <- in_new_r(function() {
    library(acecausal)
    list(started = reticulate::py_available(), wanted = reticulate::py_require()$packages)
  })
  expect_false(found$started)
  expect_match(found$wanted, "^scipy>=", all = FALSE)
  expect_no_match(found$wanted, "^ace")
})

test_that("a changed ace_py runs only if it is named, whatever the order of imports", {
  own <- system.file("python/ace_py", package = "acecausal")
  expect_identical(normalizePath(ace_python()$folder), normalizePath(own))
  clone <- normalizePath(withr::local_tempdir())
  file.copy(own, clone, recursive = TRUE)
  running <- function(imported_first, ...) {
    in_new_r(function(imported_first) {
      if (imported_first) reticulate::import("ace_py")
      said <- NULL
      note <- function(condition) said <<- conditionMessage(condition)
      folder <- tryCatch(withCallingHandlers(acecausal::ace_python()$folder, message = note), ace_error = note)
      list(runs = if (dir.exists(folder)) normalizePath(folder), said = said)
    }, imported_first, env = c(PYTHONPATH = clone, ...))
  }
  changed <- file.path(clone, "ace_py")
  expect_null(running(TRUE)$said) # The source is still the same.
  cat("CHANGED = True\n", file = file.path(changed, "limits.py"), append = TRUE)
  passed_over <- running(FALSE)
  expect_identical(passed_over$runs, normalizePath(own))
  expect_match(passed_over$said, paste(clone, "differs from it. To run that one, set ACE_PY_PATH"), fixed = TRUE)
  stopped <- running(TRUE)
  expect_null(stopped$runs)
  expect_match(stopped$said, "ACE_PY_PATH.*imported already")
  for (first in c(TRUE, FALSE)) {
    expect_identical(running(first, ACE_PY_PATH = clone), list(runs = normalizePath(changed), said = NULL))
  }
  expect_match(running(FALSE, ACE_PY_PATH = changed)$said, "must name the folder that holds ace_py")
  writeLines('__version__ = "0.0.1"', file.path(changed, "version.py"))
  expect_match(running(FALSE, ACE_PY_PATH = clone)$said, "needs the same version of ace_py.* is version 0.0.1")
})

test_that("a named Python that is absent, or lacks packages, is an error with the remedy", {
  skip_on_os("windows")
  bare <- withr::local_tempdir()
  run_python("-m", "venv", "--without-pip", bare)
  complaints <- in_new_r(function(pythons) {
    vapply(pythons, function(python) {
      Sys.setenv(RETICULATE_PYTHON = python)
      tryCatch(acecausal::ace_study("arrivals"), ace_error = conditionMessage)
    }, "")
  }, file.path(bare, c("absent", "bin/python")), env = c(PYTHONPATH = ""))
  expect_match(complaints[1], "does not exist.*RETICULATE_PYTHON")
  expect_match(complaints[2], "bin/python' -m pip install .*'scipy>=")
})

test_that("every setting of a design, method of a study and plot is reachable", {
  study <- ace_study("arrivals")
  expect_in(names(study$settings), names(formals(ace_study)))
  exported <- getNamespaceExports("acecausal")
  inner <- c("design", "engine", "entries", "ids", "path", "seed", "read", "run")
  expect_in(paste0("ace_", setdiff(grep("^[a-z]", names(study$handle), value = TRUE), inner)), exported)
  functions <- grep("^[a-z]", reticulate::import("ace_py")$`__all__`, value = TRUE)
  expect_in(paste0("ace_", functions), exported)
  drawn <- c(study_plots, unlist(lapply(charts, names)))
  expect_in(setdiff(reticulate::import("ace_py.plots")$`__all__`, "Findings"), drawn)
})

test_that("no function lacks an argument that Python has", {
  ace_study("arrivals")
  ace <- reticulate::import("ace_py")
  twins <- c(Problem = "problem", Case = "case", Study = "study", JointGP = "joint_gp", SeparateGP = "separate_gp")
  functions <- c(twins, sapply(grep("^[a-z]", ace$`__all__`, value = TRUE), identity))
  methods <- sapply(intersect(names(ace$Study), sub("ace_", "", getNamespaceExports("acecausal"))), identity)
  lacking <- function(python, name, owner) {
    wanted <- reticulate::import_builtins()$list(reticulate::import("inspect")$signature(owner[[python]])$parameters)
    others <- c("self", "settings", "options", "design", "client", "fixed", "since", "outcome_type", "function")
    sprintf("%s(%s)", name, setdiff(wanted, c(others, names(formals(paste0("ace_", name))))))
  }
  found <- c(Map(lacking, names(functions), functions, list(ace)), Map(lacking, methods, methods, list(ace$Study)))
  expect_identical(unlist(found, use.names = FALSE), character())
})

test_that("library() adds its packages to reticulate's own Python after that has started", {
  asked <- in_new_r(function() {
    reticulate::py_config()
    # The running Python stands in for reticulate's own, and nothing is installed.
    utils::assignInNamespace("is_ephemeral_venv_initialized", function(...) TRUE, "reticulate")
    utils::assignInNamespace("uv_get_or_create_env", ns = "reticulate", function(packages, ...) {
      invokeRestart("asked", packages)
    })
    withRestarts(library(acecausal), asked = identity)
  })
  expect_match(asked, "^scipy>=", all = FALSE)
  expect_identical(grep("^numpy", asked, value = TRUE), "numpy")
})
