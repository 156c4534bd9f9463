test_that("a look that was not planned, and units after a stop, must be confirmed", {
  study <- ace_study(
    "arrivals",
    covariates = character(), method = "blocks", budget = 100, interims = 0.2, better = "higher", seed = 1
  )
  enrol <- function(n, effect, ...) {
    batch <- ace_ask(study, n, ...)
    suppressMessages(ace_tell(study, transform(batch, outcome = sin(seq_len(n)) + effect * (arm == "treatment"))))
  }
  enrol(20, 0)
  ace_interim(study)
  enrol(50, 5)
  expect_refusal(ace_interim(study), "plans only 1.*confirm ?= ?TRUE")
  expect_identical(ace_interim(study, confirm = TRUE)$decision, "efficacy")
  expect_refusal(ace_ask(study), "has ended.*confirm ?= ?TRUE")
  expect_identical(nrow(ace_ask(study, confirm = TRUE)), 1L)
})
