test_that("a time-to-event trial goes from its plan to its validation", {
  skip_if_not_installed("survival")
  withr::local_seed(1)
  patients <- people(120)
  design <- list(outcome = "days", outcome_type = "time-to-event", horizon = 200)
  aims <- list(patients, effect = 50, rate = 0.6, n = c(20, 40), replications = 2, jobs = 1, progress = FALSE)
  expect_in(c(20, 40), do.call(ace_plan, c(aims, design[-1]))$n)
  study <- do.call(ace_study, c(list("pool", patients, path = withr::local_tempfile()), design))
  for (month in 1:3) {
    batch <- ace_ask(study, 20)
    time <- rexp(20, ifelse(batch$arm == "treatment", 1 / 400, 1 / 200))
    followed <- runif(20, 150, 500)
    batch$days <- survival::Surv(pmin(time, followed), time <= followed)
    ace_tell(study, batch)
  }
  cox <- survival::coxph(survival::Surv(days, event) ~ arm, ace_data(study))
  expect_equal(unname(coef(study, "difference", "hazard-ratio")), unname(exp(coef(cox))), tolerance = 1e-6)
  expect_no_warning(checks <- ace_validate(study))
  expect_named(checks, c("quantity", "difference", "tolerance", "agrees", "note"))
  expect_in(c("model: interval", "aipw: interval", "difference, hazard-ratio: estimate"), checks$quantity)
  expect_identical(checks$quantity[checks$agrees %in% FALSE], character())
  expect_match(checks$note[is.na(checks$agrees)], "^not checked: ")
})

test_that("a Surv object is refused unless it is a right-censored time to an event", {
  skip_if_not_installed("survival")
  told <- data.frame(id = 1, arm = "control", survival::Surv(5, 1))
  expect_refusal(ace_add(ace_study("pool", people()), told), "must be \"time-to-event\"")
  study <- ace_study("pool", people(), outcome_type = "time-to-event", horizon = 9, event = "died")
  ace_add(study, told) |> ace_amend(1, survival::Surv(6, 0), reason = "misread")
  expect_equal(ace_data(study)[c("outcome", "died")], data.frame(outcome = 6, died = 0))
  expect_refusal(ace_tell(study, list(id = 1, outcome = survival::Surv(1, 7, 1))), "right-censored")
})

test_that("ordered factors and labelled columns are outcomes, primary or secondary", {
  pain <- ordered(c("none", "mild", "bad", "mild"), c("none", "mild", "bad"))
  cured <- structure(c(1, 0, 1, 1), labels = c(no = 0, yes = 1), class = c("haven_labelled", "vctrs_vctr", "double"))
  study <- ace_study("pool", people(), outcome_type = "ordinal", levels = pain, secondary = c(cured = "binary"))
  ace_add(study, list(id = 1:4, arm = rep(c("control", "treatment"), each = 2), outcome = pain, cured = cured))
  expect_equal(unname(coef(study, "difference")), 0.75)
  expect_equal(ace_estimate(study, estimator = "difference", outcome = "cured")$value, 0.5)
  ace_amend(study, 2, c(cured = 1), reason = "misread")
  expect_equal(ace_data(study)$cured, rep(1, 4))
})

test_that("a ratio is matched to the arms by name, and a key makes asking safe to repeat", {
  study <- ace_study("pool", people(), method = "cohort", ratio = c(treatment = 2, control = 1), strata = ~site)
  batch <- ace_ask(study, 18, key = "first")
  expect_identical(sum(batch$arm == "treatment"), 12L)
  expect_warning(again <- ace_ask(study, 18, key = "first"), "same units")
  expect_identical(again, batch)
  expect_identical(ace_pending(study)$id, batch$id)
})

test_that("corrections and changes of course survive saving", {
  study <- finished()
  first <- ace_data(study)$id[1]
  expect_identical(nobs(ace_exclude(study, first, "ineligible")), 29L)
  study |>
    ace_reinstate(first, "eligible") |>
    ace_amend(first, covariates = c(age = 33.5), reason = "typo") |>
    ace_add_arm("high", "new dose") |>
    ace_close_arm("treatment", "harm")
  copy <- unserialize(serialize(study, NULL))
  expect_identical(ace_data(copy)$age[1], 33.5)
  expect_output(print(copy), "control, treatment, high")
  expect_in(ace_ask(copy, 6)$arm, c("control", "high"))
  expect_refusal(ace_close(copy, "done"), "still awaited.*give confirm ?= ?TRUE")
  ace_close(copy, "done", confirm = TRUE)
  expect_refusal(ace_ask(copy), "closed")
})

test_that("a history, a look, subgroups and draws come through", {
  study <- ace_study("pool", people(), budget = 50, interims = 0.6, better = "higher", seed = 1)
  expect_message(ace_add_history(study, respond(transform(people(200), arm = "control"))[-1]), "200 units")
  advance(study, 3)
  expect_identical(ace_interim(study)$decision, "efficacy")
  expect_setequal(ace_estimates(study, by = ~site)$subgroup, c("north", "south", "east"))
  draws <- ace_draws(study, 50, people(3), seed = 1)
  expect_identical(dim(draws), c(50L, 3L, 2L))
  own <- ace_unit_effects(study, people(3))$value[2]
  expect_equal(mean(draws[, "2", "treatment"] - draws[, "2", "control"]), own, tolerance = 0.1)
  checks <- ace_validate(study)
  expect_in("looks: after stopping, interval", checks$quantity)
  expect_true(all(checks$agrees, na.rm = TRUE))
})

test_that("estimators, metrics, drop-out and a look ahead may be R functions", {
  welch <- function(units) with(t.test(units$y[units$treated], units$y[!units$treated]), c(-diff(estimate), stderr))
  study <- finished()
  expect_equal(ace_estimate(study, estimator = welch)[4:5], ace_estimate(study, estimator = "difference")[4:5])
  gain <- function(posterior, context) {
    ahead <- function(unit) posterior$after(unit, 2)$target_variance
    posterior$target_variance - vapply(seq_len(nrow(posterior$x)), ahead, 0)
  }
  scores <- function(method) ace_scores(ace_study("pool", people(5), method = method))$treatment
  expect_equal(scores(gain), scores("ace"))
  wave <- ace_problem(function(n) data.frame(age = runif(n)), function(x) cbind(x$age, 2 * x$age), 0.1, pool_size = 40)
  found <- ace_simulate(wave, "pool", "ace",
    n = 20, replications = 2, jobs = 1, batch = 5, dropout = function(x) 0.3 * (x$age > 0.5),
    estimators = list(welch = welch), metrics = list("pehe", units = function(study) nrow(study$x))
  )
  expect_identical(found$estimator, "welch")
  expect_equal(found$units, 40)
  expect_gt(found$pehe, 0)
})

test_that("a model that only gives draws, and an estimand, may be R functions", {
  flat <- ace_draws_model(function(x, arm, y) {
    means <- sapply(1:2, function(own) mean(y[arm == own]) + scale(rnorm(50)) / 10)
    function(x) aperm(array(means, c(50, 2, nrow(x))), c(1, 3, 2))
  })
  study <- finished(model = flat, method = "random")
  expect_equal(coef(study), coef(study, "difference"), tolerance = 1e-6)
  chances <- transform(people(), chance = age / 100)
  weighted <- function(estimand) {
    study <- ace_study("pool", chances, estimand = estimand, propensity = "chance", seed = 1)
    advance(study, 2)
    coef(unserialize(serialize(study, NULL)))
  }
  expect_equal(weighted(function(e) e * (1 - e)), weighted("ato"))
})
