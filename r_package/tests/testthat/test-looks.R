test_that("each contrast has its own decision at a look", {
  study <- ace_study(
    "arrivals",
    arms = c("control", "better", "worse"), method = "blocks", budget = 60, interims = 0.5, better = "higher", seed = 1
  )
  batch <- ace_ask(study, arrivals = people(30))
  ace_tell(study, transform(batch, outcome = sin(1:30) + 4 * (arm == "better") - 4 * (arm == "worse")))
  look <- ace_interim(study)
  expect_plain(look$comparisons)
  expect_identical(look$comparisons$decision, c("efficacy", "harm"))
  expect_output(print(look), "shown to be worse")
  expect_lt(ace_estimate(study, "worse - control")$upper, 0)
})

test_that("an arm with no events has a log-rank test", {
  study <- ace_study("arrivals", outcome_type = "time-to-event", horizon = 50, method = "blocks", seed = 1)
  batch <- ace_ask(study, arrivals = people(40))
  ace_tell(study, transform(batch, outcome = ifelse(arm == "control", 1:40, 50), event = arm == "control"))
  found <- ace_estimate(study, estimator = "difference", scale = "hazard-ratio")
  expect_identical(c(found$value, found$lower), c(0, 0))
  expect_lt(found$p_value, 0.001)
})
