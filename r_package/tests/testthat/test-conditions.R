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
