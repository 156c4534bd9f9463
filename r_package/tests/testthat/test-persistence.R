test_that("a study goes on after saveRDS, a new R process and readRDS", {
  jitter <- function(posterior, context) posterior$variance * stats::runif(length(posterior$variance))
  environment(jitter) <- baseenv()
  path <- withr::local_tempfile(fileext = ".ace")
  studies <- list(finished(), finished(path = path), finished(method = jitter))
  saved <- withr::local_tempfile(fileext = ".rds")
  saveRDS(studies, saved)
  went_on <- in_new_r(function(saved) {
    library(acecausal)
    studies <- readRDS(saved)
    asked <- lapply(studies, ace_ask, 3)
    saveRDS(studies, saved)
    asked
  }, saved)
  expect_identical(went_on, lapply(studies[c(1, 1, 3)] |> lapply(function(study) ace_at(study, 62)), ace_ask, 3))
  expect_identical(vapply(readRDS(saved), function(study) ace_status(study)$pending, 0L), rep(3L, 3))
  expect_identical(ace_status(studies[[2]])$pending, 3L)
})

reread <- function(value) unserialize(serialize(value, NULL))

test_that("a change is saved even if its warning ends the call", {
  study <- ace_study("arrivals", covariates = "age")
  tryCatch(ace_ask(study, data.frame(age = 40)), warning = identity)
  expect_identical(ace_status(reread(study))$pending, 1L)
})

test_that("a saved study does not mistake another file for its own", {
  path <- withr::local_tempfile(fileext = ".ace")
  saved <- reread(ace_study("pool", people(), path = path, seed = 1))
  unlink(path)
  expect_refusal(ace_ask(saved), "no study at")
  ace_study("pool", people(), path = path, seed = 2)
  expect_refusal(ace_ask(saved), "another study")
})

test_that("a study survives as text, with a model that was given", {
  known <- list(mean = 0, variance = 1, lengthscales = 20, noise = 0.1)
  study <- finished(covariates = ~age, model = ace_separate_gp(control = known, treatment = known))
  expect_equal(ace_scores(ace_load(ace_dump(study))), ace_scores(study))
  expect_equal(ace_scores(reread(study)), ace_scores(study))
})

test_that("one file gives the same assignments from R, the command line and Python", {
  straight <- advance(ace_study("pool", people(), seed = 1), 5)
  path <- withr::local_tempfile(fileext = ".ace")
  study <- ace_study("pool", people(), seed = 1, path = path)
  asked <- advance(study, 2)
  in_python <- "import sys, ace_py; print(ace_py.Study.open(sys.argv[1]).ask(10).to_csv(index=False))"
  for (command in list(c("-m", "ace_py", "ask", path, "-n", "10"), c("-c", in_python, path))) {
    batch <- utils::read.csv(text = run_python(command))
    ace_tell(study, respond(batch))
    asked <- rbind(asked, batch)
  }
  expect_equal(rbind(asked, advance(ace_open(path))), straight, tolerance = 1e-5)
  expect_true(ace_verify(study)$ok)
})
