sizes <- outer(1:40, 1:3, function(i, j) (i * c(7, 11, 13)[j]) %% 41 / 10)
timed <- function(id, arm) sizes[id, 1] + (arm == "new") * (sizes[id, 2] + sin(id * 100) / 10)
difference <- mean(timed(1:40, "new") - timed(1:40, "old"))

run_pairs <- function(study, n) {
  runs <- ace_ask(study, n)
  ace_tell(study, cbind(runs, outcome = timed(runs$id, runs$arm)))
  runs
}

test_that("a matrix is a pool whose units are run under both arms", {
  expect_no_warning(study <- ace_study("paired", pool = sizes, arms = c("old", "new"), seed = 1))
  runs <- run_pairs(study, 20)
  expect_plain(runs)
  expect_identical(unique(c(table(runs$id, runs$arm))), 1L)
  expect_identical(with(ace_data(study), list(id, as.character(arm))), list(runs$id, runs$arm))
  expect_equal(ace_data(study)$outcome, timed(runs$id, runs$arm))
  expect_equal(ace_estimate(study)$value, difference, tolerance = 0.1)
  expect_output(print(study), "paired")
  expect_output(print(summary(study)), "new - old")
  plot(study, "pairs", file = picture <- withr::local_tempfile(fileext = ".svg"))
  expect_match(readLines(picture), "<svg", all = FALSE)
  checks <- ace_validate(study)
  expect_true(all(checks$agrees, na.rm = TRUE))
  expect_true(checks$agrees[checks$quantity == "decisions: gains"])
  run_pairs(study, 60)
  expect_equal(unname(confint(study)[1, ]), rep(difference, 2))
})

test_that("a run is named by its id and its arm, and one that failed is no outcome", {
  study <- ace_study("paired", pool = people(), seed = 1)
  runs <- ace_ask(study, 2)
  expect_refusal(ace_tell(study, data.frame(id = runs$id[1], outcome = 1)), "arm")
  expect_refusal(ace_fail(study, runs$id, runs$arm), "one run at a time")
  ace_fail(study, runs$id[1], runs$arm[1], "out of memory")
  ace_tell(study, respond(runs[2, ]))
  expect_identical(is.na(ace_data(study)$outcome), c(TRUE, FALSE))
  expect_in("out of memory", ace_log(study)$reason)
  expect_equal(ace_status(study)$pending, 0)
})

test_that("paired runs are simulated on a table of known outcomes", {
  known <- data.frame(sizes, old = timed(1:40, "old"), new = timed(1:40, "new"))
  problem <- ace_table_problem(known, outcomes = c("old", "new"))
  found <- ace_simulate(problem, "paired", c("ace", "random"), n = 24, replications = 3, seed = 1, jobs = 1)
  expect_identical(found$method, c("ace", "random"))
  expect_equal(found$truth, rep(difference, 2))
  expect_lt(found$rmse[1], found$rmse[2])
})

test_that("a race is ranked, best first, with each arm's gain over the first", {
  study <- ace_study("paired", pool = sizes, arms = c("old", "new"), better = "higher", method = "best-arm", seed = 1)
  run_pairs(study, 30)
  ranking <- ace_ranking(study)
  expect_plain(ranking)
  expect_identical(ranking$arm, c("new", "old"))
  expect_equal(ranking$mean, c(mean(timed(1:40, "new")), mean(timed(1:40, "old"))), tolerance = 0.1)
  expect_equal(ranking$gain, c(difference, 0), tolerance = 0.1)
  expect_gt(ranking$chance_best[1], 0.95)
  expect_equal(sum(ranking$runs), 30)
  expect_true(all(with(ace_ranking(study, level = 0.5), lower > ranking$lower & upper < ranking$upper)))
  expect_refusal(ace_ranking(ace_study("pool", pool = people())), "paired")
})
