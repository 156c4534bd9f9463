labelled <- function(values, ...) structure(values, labels = c(...), class = "haven_labelled")

waiting <- function(...) {
  study <- ace_study("arrivals", covariates = character(), seed = 1, ...)
  ace_ask(study, arrivals = data.frame(id = letters[1:4]))
  study
}

test_that("a labelled event is refused until its value is named", {
  results <- data.frame(id = letters[1:4], outcome = 1:4)
  results$status <- labelled(c(0, 0, 0, 1), Dead = 0, Censored = 1)
  timed <- function(event) waiting(outcome_type = "time-to-event", horizon = 3, event = event)
  expect_refusal(ace_tell(timed("status"), results), "does not show that 1 is the event")
  study <- timed("status=Dead")
  ace_tell(study, results)
  expect_equal(ace_data(study)[["status=Dead"]], c(1, 1, 1, 0))
})

test_that("codes that share a label are two clusters", {
  units <- data.frame(id = letters[1:4])
  units$village <- labelled(c(3, 3, 7, 7), Newton = 3, Newton = 7)
  study <- ace_study("arrivals", covariates = character(), cluster = "village", seed = 1)
  ace_ask(study, arrivals = units)
  expect_length(unique(ace_data(study)$village), 2)
})

test_that("Stata's floats are read as they were typed", {
  single <- readBin(writeBin(c(21.3, 99.9, 30.1), raw(), size = 4), "double", 3, size = 4)
  pool <- data.frame(id = letters[1:3])
  pool$bmi <- structure(single, format.stata = "%9.0g")
  expect_identical(ace_covariates(ace_study("pool", pool, missing = 99.9))$bmi, c(21.3, NA, 30.1))
})

test_that("missing takes words, each column's codes, or nothing", {
  pool <- data.frame(id = letters[1:4], age = c("30", "UNK", "-99", "50"), dose = c(1, 2, 3, 999))
  found <- ace_covariates(ace_study("pool", pool, missing = c(-99, 999, "UNK")))
  expect_identical(c(found$age, found$dose), c(30, NA, NA, 50, 1, 2, 3, NA))
  found <- ace_covariates(ace_study("pool", pool, missing = list(age = c("UNK", -99), dose = numeric())))
  expect_identical(c(found$age, found$dose), c(30, NA, NA, 50, 1, 2, 3, 999))
  expect_refusal(ace_study("pool", pool[-2]), "looks like a code")
  expect_identical(ace_covariates(ace_study("pool", pool[-2], missing = character()))$dose, pool$dose)
})

test_that("a censoring flag is refused until the outcome's type is given", {
  results <- data.frame(id = letters[1:4], futime = 1:4, fustat = c(0, 1, 1, 0))
  expect_refusal(ace_tell(waiting(outcome = "futime"), results), "censored times")
  study <- waiting(outcome = "futime", outcome_type = "continuous")
  ace_tell(study, results)
  expect_equal(ace_data(study)$futime, 1:4)
})
