test_that("a Python error is an R condition with the same message and no traceback", {
  study <- ace_study("pool", people(1))
  ace_ask(study)
  error <- tryCatch(ace_ask(study), error = identity)
  expect_s3_class(error, c("ace_error", "error", "condition"), exact = TRUE)
  in_python <- conditionMessage(tryCatch(study$handle$ask(), error = identity))
  expect_match(conditionMessage(error), "^The pool is used up")
  expect_match(in_python, conditionMessage(error), fixed = TRUE)
  expect_no_match(conditionMessage(error), "Traceback|py_last_error|AceError")
  expect_refusal(ace_ask(people()), "must come from ace_study")
})

test_that("a Python warning is an R condition, every time", {
  study <- ace_study("pool", people())
  results <- respond(ace_ask(study, 2))
  expect_silent(ace_tell(study, results))
  for (again in 1:2) {
    expect_warning(ace_tell(study, results), "^Nothing changed: these outcomes were already", class = "ace_warning")
  }
})

test_that("a long run shows its progress, and can be interrupted in an R function or in Python", {
  skip_on_os("windows")
  child <- callr::r_bg(function() {
    library(acecausal)
    stopped <- function(run) is.null(tryCatch(run, interrupt = function(condition) NULL))
    slow <- ace_problem(function(n) matrix(runif(n), n), function(x) {
      Sys.sleep(0.5)
      cbind(x, x)
    })
    in_r <- stopped(ace_simulate(slow, "arrivals", "random", 20, 40, jobs = 1))
    message("next run")
    in_python <- stopped(ace_simulate("franke", "pool", replications = 1e4, jobs = 1))
    list(in_r, in_python, nrow(ace_ask(ace_study("bandit", better = "higher"), 2)))
  })
  withr::defer(child$kill())
  interrupt_after <- function(text) {
    shown <- ""
    while (child$is_alive() && !grepl(text, shown)) {
      child$poll_io(1000)
      shown <- paste0(shown, child$read_error())
    }
    expect_match(shown, text)
    Sys.sleep(0.3)
    child$interrupt()
  }
  interrupt_after("/40")
  interrupt_after("next run")
  child$wait(60000)
  expect_identical(child$get_result(), list(TRUE, TRUE, 2L))
})

test_that("a message names options as R does, and leaves the user's own text and Python's messages alone", {
  typed <- "x --real 9, or real=[9] Study.open"
  study <- ace_study("pool", people())
  error <- expect_refusal(ace_withdraw(study, typed), "real")
  expect_match(conditionMessage(error), typed, fixed = TRUE)
  expect_refusal(ace_policy(finished()), "Give `better`[.]$")
  expect_error(finished()$handle$policy(), "Give --better, or better=")
})

test_that("a note is a warning of its own class, and stays with each result that it limits", {
  study <- ace_study("pool", people(120), budget = 100, interims = 0.4, better = "higher", seed = 1)
  batch <- respond(ace_ask(study, 100))
  lost <- batch$id[batch$arm == "treatment"][1:30]
  ace_tell(study, batch[!batch$id %in% lost, ])
  ace_withdraw(study, lost)
  noted <- function(code) {
    note <- expect_warning(result <- code, class = "ace_uneven_loss")
    expect_s3_class(note, c("ace_uneven_loss", "ace_warning", "warning", "condition"), exact = TRUE)
    list(note = note, result = result)
  }
  for (answer in list(ace_estimate, ace_estimates, ace_arm_values, tidy, function(x) ace_randomisation_test(x, 9, 1))) {
    found <- noted(answer(study))
    expect_plain(found$result)
    expect_match(found$result$notes, conditionMessage(found$note), fixed = TRUE)
  }
  expect_output(print(suppressWarnings(summary(study), classes = "ace_uneven_loss")), "Note: ")
  look <- noted(ace_interim(study))
  expect_identical(look$result$notes, list(as_note(conditionMessage(look$note), "ace_uneven_loss")))
  expect_identical(ace_estimate(finished())$notes, "")
})

test_that("an error's class follows its type in Python", {
  ace_python()
  reticulate::py_run_string("def lose():\n  from ace_py.errors import WorkerLost\n  raise WorkerLost('gone')")
  error <- tryCatch(python("__main__:lose"), error = identity)
  expect_s3_class(error, c("ace_worker_lost", "ace_error", "error", "condition"), exact = TRUE)
})
