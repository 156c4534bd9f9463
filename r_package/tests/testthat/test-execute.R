bench <- function(unit, arm) unit$age / 3 + 2 * (arm == "treatment") + sin(unit$id)

test_that("a function runs the whole loop, and its numbers are stored exactly", {
  study <- ace_study("pool", people(), seed = 1)
  found <- ace_execute(study, bench, runs = 16)
  expect_identical(found$stopped, "runs")
  expect_output(print(found), "16 in all")
  data <- ace_data(study)
  expect_identical(data$outcome, bench(data, data$arm))
  expect_identical(found$estimates$value, ace_estimate(study)$value)
  expect_identical(nrow(found$failures), 0L)
  expect_identical(ace_execute(unserialize(serialize(study, NULL)), bench, runs = 18)$made, 2L)
})

test_that("a unit is a list of plain values, and a result may be a list of columns", {
  pool <- data.frame(id = c("a", "b"), size = 1e5, fast = FALSE, site = factor("north \"x\""), load = c(NA, 0.1))
  study <- ace_study("pool", pool, seed = 1, secondary = c(memory = "continuous"))
  seen <- list()
  ace_execute(study, runs = 2, function(unit, arm) {
    seen[[unit$id]] <<- unit
    list(outcome = c(elapsed = 999), memory = -1)
  })
  expect_identical(seen$a, list(id = "a", size = 1e5, fast = FALSE, site = "north \"x\"", load = NA))
  expect_identical(c(ace_data(study)$outcome, ace_data(study)$memory), c(999, 999, -1, -1))
})

test_that("errors and missing results are failed runs, which can be made again", {
  study <- ace_study("pool", people(), seed = 1)
  expect_warning(found <- ace_execute(study, function(unit, arm) stop("no licence"), runs = 30), "no licence")
  expect_identical(found$stopped, "failures")
  expect_identical(found$failures$message, rep("Error: no licence", 5))
  expect_warning(ace_execute(study, function(unit, arm) NA, runs = 6), "no outcome")
  expect_identical(nrow(ace_execute(study, bench, runs = 6, retry = TRUE)$failures), 0L)
})

test_that("leaving the function for a handler keeps the finished runs, and the rest is pending", {
  study <- ace_study("pool", people(), seed = 1)
  count <- 0
  leaving <- function(unit, arm) if ((count <<- count + 1) == 3) warning("leave") else 1
  expect_identical(tryCatch(ace_execute(study, leaving, runs = 6), warning = conditionMessage), "leave")
  copy <- unserialize(serialize(study, NULL))
  expect_identical(c(nrow(ace_data(copy)), nrow(ace_pending(copy))), c(3L, 1L))
})

test_that("with several jobs or a timeout, a function runs in new sessions with its global variables", {
  assign("ace_test_shift", 5, globalenv())
  withr::defer(rm("ace_test_shift", envir = globalenv()))
  slow <- function(unit, arm) if (unit$id == 2) Sys.sleep(600) else unit$age + ace_test_shift
  environment(slow) <- globalenv()
  study <- ace_study("pool", people(2), seed = 1)
  expect_warning(found <- ace_execute(study, slow, runs = 2, jobs = 2, timeout = 6), "Timed out")
  expect_identical(found$failures$id, 2L)
  expect_identical(sort(ace_data(study)$outcome), people(1)$age + 5)
})

test_that("a command's placeholders are filled in, and an unknown one is refused", {
  skip_on_os("windows")
  study <- ace_study("pool", people(), seed = 1)
  expect_refusal(ace_execute(study, c("echo", "{height}"), runs = 3), "not one of")
  ace_execute(study, c("sh", "-c", "echo {age}", "{arm}"), runs = 3, jobs = 2)
  expect_identical(ace_data(study)$outcome, ace_data(study)$age)
  expect_refusal(ace_execute(ace_study("arrivals"), bench, runs = 3), "ace_execute needs")
})
