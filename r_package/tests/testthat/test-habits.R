test_that("vcov, nobs, fitted, residuals, glance and augment agree with the study", {
  study <- finished()
  effect <- ace_estimate(study)
  expect_equal(vcov(study), matrix(effect$se^2, dimnames = list(effect$contrast, effect$contrast)))
  expect_identical(nobs(study), 30L)
  expect_equal(glance(study)[c("nobs", "width")], data.frame(nobs = 30L, width = effect$upper - effect$lower))
  units <- augment(study)
  expect_equal(units$.fitted + units$.resid, units$outcome)
  expect_equal(unname(residuals(study)[as.character(units$id)]), units$.resid)
  expect_lt(sd(residuals(study)), 0.25)
  both <- augment(study, units[c("age", "site")])
  own <- ifelse(units$arm == "control", both$.fitted_control, both$.fitted_treatment)
  expect_equal(unname(fitted(study)[as.character(units$id)]), own)
})

test_that("R's methods honour an argument or say that they do not", {
  study <- finished(secondary = c(later = "continuous"))
  ace_tell(study, data.frame(id = ace_data(study)$id[1:20], later = sin(1:20)))
  expect_identical(nobs(study, outcome = "later"), 20L)
  expect_equal(tidy(study, outcome = "later")$estimate, ace_estimate(study, outcome = "later")$value)
  expect_identical(expect_silent(tidy(study, conf.int = TRUE)), tidy(study))
  expect_warning(tidy(study, level = 0.5), "level")
  expect_warning(tidy(study, by = "site"), "by")
  expect_warning(tidy(study, exponentiate = TRUE), "exponentiate")
  expect_refusal(vcov(study, scale = "ratio"), "primary outcome's differences")
  expect_refusal(vcov(study, outcome = "later"), "primary outcome's differences")
  expect_refusal(confint(study, "treatment"), "among the contrasts: treatment - control")
  expect_identical(confint(study, "treatment - control"), confint(study, 1))
})

test_that("R's methods warn of units with no time, as ace_estimate() does", {
  study <- ace_study("pool", people(), outcome_type = "time-to-event", horizon = 9, seed = 1)
  ace_tell(study, data.frame(id = ace_ask(study, 30)$id[c(1:10, 21:30)], outcome = 1:20, event = 0:1))
  expect_warning(tidy(study, estimator = "difference"), "10 enrolled units have no time", class = "ace_untold_outcomes")
})

test_that("predict gives each arm's mean, and their difference is the effect", {
  study <- finished()
  new <- data.frame(age = c(30, 60), site = "north")
  expect_identical(predict(study, new, type = "response")$arm, rep(c("control", "treatment"), 2))
  gap <- predict(study, new, arm = "treatment")$value - predict(study, new, arm = "control")$value
  expect_equal(gap, predict(study, new)$value)
  expect_refusal(predict(study, new, arm = "drug"), "must be among control, treatment")
})

test_that("vcov of three arms holds the variance of the third contrast", {
  study <- finished(arms = c("control", "treatment", "other"))
  covariance <- vcov(study, estimator = "difference")
  units <- as.data.frame(study)
  reference <- units$outcome[units$arm == "control"]
  expect_equal(covariance[1, 2], var(reference) / length(reference))
})

test_that("DiceKriging's fits go in, and the covariance and hyperparameters come out", {
  skip_if_not_installed("DiceKriging")
  units <- respond(transform(people(30), dose = sin(id), arm = c("control", "treatment"), site = NULL))
  fit <- function(arm, ...) {
    own <- units[units$arm == arm, ]
    DiceKriging::km(design = own[c("dose", "age")], response = own$outcome, control = list(trace = FALSE), ...)
  }
  fits <- withr::with_seed(1, Map(fit, c("control", "treatment"), nugget.estim = TRUE))
  study <- ace_study("pool", units[1:3], ~ age + dose, model = ace_separate_gp(fits)) |> ace_add(units)
  new <- data.frame(dose = c(0.1, 0.4), age = c(33.3, 40.1))
  theirs <- DiceKriging::predict(fits$control, new, "SK", cov.compute = TRUE)
  expect_equal(predict(study, new, arm = "control")$value, theirs$mean)
  without_noise <- theirs$cov - diag(fits$control@covariance@nugget, 2)
  expect_equal(unname(ace_covariance(study, new)[c(1, 3), c(1, 3)]), without_noise)
  lengthscales <- ace_hyperparameters(study)$control$lengthscales
  expect_equal(unname(lengthscales[c("dose", "age")]), fits$control@covariance@range.val)
  expect_refusal(ace_separate_gp(control = fit("control", covtype = "exp")), "Matern 5/2")
})

test_that("the default model's hyperparameters are named vectors", {
  found <- ace_hyperparameters(finished())
  expect_named(found$noise, c("control", "treatment"))
  expect_named(found$shared$lengthscales, c("age", "site[east]", "site[north]", "site[south]"))
})

test_that("a drop-in's callbacks get their covariates' names, whatever the order of X_test", {
  test <- cbind(dose = 1:9 / 10, age = c(50, 20, 80, 10, 90, 40, 70, 30, 60))
  found <- withr::with_seed(1, Simulation_random(
    B = 1, n_train = 40, Covariate_model = function(n) data.frame(age = runif(n, 0, 100), dose = runif(n)),
    Propensity_model = function(x) x["dose"] - 0.5, X_test = test,
    Outcome_model = function(x, a) if (identical(names(x), c("age", "dose"))) x["age"] / 50 + a * x["dose"]
  ))
  expect_equal(found, 0.5, tolerance = 0.05)
})

test_that("a problem takes a tibble with factors, and its functions get it back", {
  skip_if_not_installed("tibble")
  draw <- function(n) {
    tibble::tibble(age = runif(n), site = factor(sample(c("a", "b", "c"), n, TRUE)), old = age > 0.5)
  }
  means <- function(x) {
    stopifnot(tibble::is_tibble(x), is.factor(x$site), identical(x$old, x$age > 0.5))
    cbind(x$age, x$age + 3 * (x$site == "c"))
  }
  everyone <- tibble::tibble(site = c("c", "c", "a"), old = FALSE, age = 0.2)
  problem <- ace_problem(draw, means, 0.05, population = everyone, pool_size = 60)
  found <- ace_replications(ace_simulate(problem, "pool", "ace", n = 30, replications = 1, jobs = 1, seed = 1))
  expect_equal(found$truth, 2)
  expect_equal(found$value, 2, tolerance = 0.1)
})

test_that("errors name R's arguments", {
  expect_refusal(ace_study("pool", transform(people(), age = c(999, age[-1]))), "with missing = 999[.]")
})

test_that("a stored study with no seed has none", {
  expect_null(ace_study("bandit", better = "higher", path = withr::local_tempfile())$seed)
})
