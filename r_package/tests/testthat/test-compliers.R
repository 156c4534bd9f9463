test_that("visits, compliers, discontinuations and a policy's value reach R", {
  set.seed(1)
  study <- ace_study("arrivals", method = "random", better = "higher", visits = "month3", received = "took", seed = 1)
  people <- data.frame(id = 1:80, x = rnorm(80))
  people$arm <- ace_ask(study, arrivals = people)$arm
  people$took <- people$arm == "treatment" & people$id %% 4 > 0
  people$month3 <- people$took * (1 + 3 * people$x) + rnorm(80)
  people$outcome <- people$month3 + rnorm(80)
  ace_tell(study, people[1:70, ])
  wald <- with(people[1:70, ], unname(diff(tapply(outcome, arm, mean)) / diff(tapply(took, arm, mean))))
  expect_equal(ace_estimate(study, among = "compliers", estimator = "difference")$value, c(wald))
  expect_match(ace_policy_value(study, share = 0.2)$population, "treats 20%")

  ace_tell(study, people[71:80, c("id", "month3")])
  ace_discontinue(study, 71, reason = "nausea")
  expect_true(71 %in% ace_pending(study)$id)
  expect_match(ace_estimate(study)$population, "10 predicted from visits")
})
