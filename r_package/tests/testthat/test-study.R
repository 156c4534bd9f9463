test_that("R shows Python's own numbers, and they find the effect", {
  study <- finished()
  effect <- ace_estimate(study, level = 0.9)
  own <- study$handle$estimate(level = 0.9)
  expect_plain(effect)
  for (name in c("value", "se", "lower", "upper", "n", "population")) expect_identical(effect[[name]], own[[name]])
  expect_equal(effect$value, 2, tolerance = 0.2)
  expect_equal(unname(as.matrix(ace_scores(study)[-1])), study$handle$engine$scores()[[2]])
})

test_that("R's usual methods agree with the estimate", {
  study <- finished()
  effect <- ace_estimate(study, level = 0.9)
  expect_identical(coef(study), c("treatment - control" = effect$value))
  limits <- matrix(c(effect$lower, effect$upper), 1, dimnames = list("treatment - control", c("5 %", "95 %")))
  expect_identical(confint(study, level = 0.9), limits)
  expect_identical(tidy(study, conf.level = 0.9), with(effect, data.frame(
    term = contrast, estimate = value, std.error = se, conf.low = lower, conf.high = upper, p.value = p_value
  )))
  expect_identical(predict(study, people()[c(9, 5), -1])$id, c("9", "5"))
  expect_equal(predict(study, people()[c(9, 5), -1])$value, predict(study)$value[c(9, 5)])
  expect_identical(unique(predict(study, type = "policy", better = "lower")$arm), "control")
  expect_output(print(study), "30 enrolled: 0 pending, 30 completed, 0 withdrawn")
  expect_output(print(summary(study)), "treatment - control +aipw")
  units <- as.data.frame(study)
  expect_identical(units$age, people()$age[as.numeric(units$id)])
  expect_identical(units$outcome, respond(units)$outcome)
})

test_that("a new study prints and summarises", {
  study <- ace_study("arrivals", covariates = ~age)
  expect_output(print(study), "0 enrolled")
  expect_output(print(summary(study)), "no interval")
  expect_identical(nrow(as.data.frame(study)), 0L)
})

test_that("set.seed() makes a study repeat, and a given seed leaves R's generator alone", {
  first <- function(seed) withr::with_seed(seed, ace_ask(ace_study("pool", people()), 10))
  expect_identical(first(1), first(1))
  expect_false(identical(first(1), first(2)))
  withr::local_seed(1)
  before <- .Random.seed
  finished(method = function(posterior, context) runif(nrow(posterior$mean)))
  expect_identical(.Random.seed, before)
})

test_that("the whole life of a study goes through the pipe", {
  study <- people(10) |>
    ace_study(scenario = "pool") |>
    ace_add(data.frame(id = 1:2, arm = factor(c("control", "treatment")), outcome = c(4, 51))) |>
    ace_amend(2, 5.1, "typing error") |>
    ace_withdraw(c(3, 4), "moved") |>
    ace_extend_pool(people(12)[11:12, ])
  counts <- ace_status(study)[c("units", "available", "withdrawn")]
  expect_identical(counts, list(units = 12L, available = 8L, withdrawn = 2L))
  log <- ace_log(study)
  expect_identical(log$previous_outcome[log$event == "amend"], 51)
  expect_lt(abs(difftime(log$time[1], Sys.time(), units = "mins")), 10)
  expect_output(print(ace_verify(study)), "^Verified")
})

test_that("many arms take contrasts and costs", {
  arms <- c("control", "treatment", "other")
  study <- finished(arms = arms, arm_costs = c(control = 1, treatment = 2, other = 2))
  expect_named(coef(study), c("treatment - control", "other - control"))
  expect_equal(ace_estimate(study, c("other", "control"))$value, coef(study)[[2]], tolerance = 1e-12)
  expect_identical(rownames(confint(study, 2)), "other - control")
  expect_identical(ace_status(study)$cost, 60 - sum(as.data.frame(study)$arm == "control"))
  pooled <- list(any = c(treatment = 0.5, other = 0.5, control = -1))
  expect_named(coef(finished(arms = arms, contrasts = pooled)), "any")
})

test_that("a bandit learns the better arm", {
  study <- ace_study("bandit", better = "higher", seed = 1)
  advance(study, 6)
  expect_gt(ace_arm_beliefs(study)$chance_best[2], 0.9)
  expect_identical(ace_arm_values(study)$contrast, c("control", "treatment"))
  expect_identical(ace_randomisation_test(study, 9)$draws, 9L)
  expect_refusal(ace_study("bandit"), "needs better=")
})

test_that("plots draw on R's device or go to a file, and the report is written", {
  study <- finished()
  picture <- withr::local_tempfile(fileext = ".pdf")
  withr::with_pdf(picture, {
    margins <- par("mar")
    plot(study)
    expect_identical(par("mar"), margins)
  })
  expect_length(grepRaw("/Subtype /Image", readBin(picture, "raw", 1e6)), 1)
  vector <- withr::local_tempfile(fileext = ".svg")
  plot(study, "effect_by_covariate", covariate = "site", main = "By site", file = vector)
  expect_match(readLines(vector), "By site", all = FALSE)
  expect_match(readLines(vector), "north", all = FALSE)
  expect_refusal(plot(study, "effect_by_covariate", covariate = "height", file = vector), "height")
  page <- expect_silent(ace_report(study, withr::local_tempfile(fileext = ".html"), title = "From R"))
  expect_match(readLines(page, warn = FALSE), "<title>From R", all = FALSE)
})

test_that("a report that was given no path says where it went", {
  study <- ace_study("pool", people(), path = file.path(withr::local_tempdir(), "trial.ace"))
  expect_message(ace_report(study), "^Wrote .*trial[.]html")
})

test_that("a report has no row for a person unless asked", {
  study <- ace_study("pool", data.frame(id = c("Ann Example", "Bob Example"), age = 1:2))
  ace_ask(study, 2)
  path <- withr::local_tempfile(fileext = ".html")
  names_her <- function(...) any(grepl("Ann Example", readLines(ace_report(study, path, ...), warn = FALSE)))
  expect_identical(c(names_her(), names_her(individuals = TRUE)), c(FALSE, TRUE))
})
