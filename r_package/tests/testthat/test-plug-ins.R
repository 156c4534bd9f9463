equation_9 <- function(posterior, context) posterior$target_covariance[, , 1]^2 / (posterior$variance + posterior$noise)

test_that("an acquisition in R can match the built-in one", {
  for (model in c("joint", "paper")) {
    own <- finished(method = equation_9, model = model)
    built_in <- finished(model = model)
    expect_equal(ace_scores(own), ace_scores(built_in))
  }
})

test_that("a stored study needs its acquisition again", {
  path <- withr::local_tempfile(fileext = ".ace")
  finished(method = equation_9, path = path)
  expect_refusal(ace_ask(ace_open(path)), "'equation_9'. Pass it again: ace_open\\(")
  renamed <- equation_9
  expect_identical(ace_verify(ace_open(path, method = list(equation_9 = renamed)))$recomputed, 30L)
})

test_that("an R function's error, warning or NA reaches the user, and the study is unharmed", {
  answer <- function(posterior) posterior$variance
  study <- finished(method = function(posterior, context) answer(posterior))
  answer <- function(posterior) stop(errorCondition("out of ideas", class = "own"))
  error <- expect_refusal(ace_ask(study), "failed: out of ideas")
  expect_s3_class(error$parent, "own")
  answer <- function(posterior) rep(NA, nrow(posterior$mean))
  expect_refusal(ace_ask(study), "NaN|finite")
  answer <- function(posterior) "high"
  expect_refusal(ace_ask(study), "must return numbers")
  answer <- function(posterior) {
    warning("doubtful")
    posterior$variance
  }
  expect_identical(tryCatch(ace_ask(study), warning = conditionMessage), "doubtful")
  expect_identical(ace_status(study)$enrolled, 30L)
  expect_length(reticulate::py_eval("__import__('traceback').extract_stack()"), 1)
  expect_warning(ace_ask(study), "doubtful")
  expect_identical(ace_status(study)$enrolled, 31L)
})

test_that("a propensity is a column, a function or a fitted model alike", {
  pool <- people()
  fitted <- glm(sin(1:60) + age / 50 > 1 ~ age + site, binomial, pool)
  scores <- function(pool, propensity) {
    study <- ace_study("observed", pool[1:50, ], estimand = "atte", propensity = propensity, seed = 1)
    ace_scores(ace_extend_pool(study, pool[51:60, ]))
  }
  by_column <- scores(cbind(pool, chance = fitted(fitted)), "chance")
  expect_equal(scores(pool, fitted), by_column)
  expect_equal(scores(pool, function(units) predict(fitted, units, type = "response")), by_column)
  expect_refusal(scores(pool, function(units) rep(1.3, nrow(units))), "unit '1' is 1.3")
  expect_refusal(scores(pool, function(units) 0.5), "one number for each of the 50 units")
})

test_that("a kernel in R can match the built-in one", {
  quadratic <- function(squared) list((1 + squared)^-0.5, -(1 + squared)^-1.5 / 2)
  pilot <- respond(data.frame(id = 1:20, arm = c("control", "treatment")))
  effect <- function(model) coef(ace_add(ace_study("pool", people(), seed = 1, model = model), pilot))
  expect_equal(effect(ace_joint_gp(quadratic)), effect("joint"), tolerance = 1e-6)
})

test_that("the check of plug-ins judges R functions", {
  expect_identical(unique(ace_check_plug_in(equation_9)$result), "passed")
  expect_false(ace_details(ace_check_plug_in(function(posterior, context) seq_len(nrow(posterior$mean))))$passed)
  random <- ace_check_plug_in(function(posterior, context) runif(nrow(posterior$mean)))
  expect_match(random$detail, "random numbers", all = FALSE)
})

test_that("a stored study refuses another function of the same name, and takes the same one written afresh", {
  make <- function(power, text = "function(posterior, context) { calls <<- calls + 1; posterior$variance^power }") {
    calls <- runif(1)
    list(own = eval(parse(text = text, keep.source = TRUE)))
  }
  path <- withr::local_tempfile(fileext = ".ace")
  ace_ask(ace_study("pool", people(), method = make(1), path = path))
  spaced <- "function(posterior, context) {\n  # A comment.\n  calls <<- calls+1\n  posterior$variance ^ power\n}"
  expect_identical(nrow(ace_ask(ace_open(path, method = make(1, spaced)))), 1L)
  expect_refusal(ace_open(path, method = make(2)), "own")
  expect_refusal(ace_open(path, method = make(1, "function(posterior, context) -posterior$variance")), "own")
})

test_that("a stored study refuses another propensity model", {
  pool <- people()
  fit <- function(cut) glm(sin(1:60) + age / 50 > cut ~ age + site, binomial, pool)
  by_age <- function(scale) function(units) plogis((units$age - mean(units$age)) / scale)
  for (case in list(list(fit(1), fit(0.8), ~ age + site), list(by_age(20), by_age(30), ~age))) {
    path <- withr::local_tempfile(fileext = ".ace")
    study <- ace_study("observed", pool[1:50, ], case[[3]], estimand = "atte", propensity = case[[1]], path = path)
    ace_extend_pool(study, pool[51:60, ])
    expect_equal(ace_scores(ace_open(path, propensity = case[[1]])), ace_scores(study))
    expect_refusal(ace_open(path, propensity = case[[2]]), "not the propensity model")
  }
})

members <- function(module, class) {
  ace_python()
  own <- reticulate::import(paste0("ace_py.", module))[[class]]
  found <- c(reticulate::import_builtins()$dir(own), names(reticulate::import("inspect")$get_annotations(own)))
  grep("^[a-z]", found, value = TRUE)
}

test_that("an acquisition in R sees all that one in Python does", {
  seen <- NULL
  study <- finished(method = function(posterior, context) {
    seen <<- c(as.list(posterior), context, list(
      with_third = posterior$covariance_with(3, 2), after_third = posterior$after(3, 2)$variance,
      before_first = tryCatch(posterior$covariance_with(0, 1), error = conditionMessage)
    ))
    posterior$variance
  })
  ace_scores(study)
  altering <- c("condition", "condition_on_candidate", "restart", "restate", "rewind")
  wanted <- c(members("gp.posterior", "Posterior"), members("allocation.acquisitions", "Context"))
  expect_in(setdiff(wanted, c(altering, "rng", "make_rng")), names(seen))
  expect_identical(tabulate(seen$process$arm), tabulate(ace_data(study)$arm))
  expect_identical(dim(seen$process$x), c(30L, ncol(seen$x)))
  expect_equal(seen$target[c("weights", "contrasts")], list(weights = rep(1 / 60, 60), contrasts = cbind(-1, 1)))
  drop <- seen$with_third^2 / (seen$variance[3, 2] + seen$noise[3, 2])
  expect_equal(seen$after_third, seen$variance - drop)
  expect_match(seen$before_first, "candidate must be")
})

test_that("a metric in R sees all that one in Python does", {
  seen <- NULL
  look <- function(study) {
    seen <<- lapply(study, function(part) if (is.function(part)) part() else part)
    mean(seen$data$arm == 2)
  }
  found <- ace_simulate("franke", "pool", "random", 24, 1, metrics = list(treated = look), jobs = 1, seed = 1)
  expect_in(setdiff(members("simulation.metrics", "Finished"), c("copy", "engine")), names(seen))
  expect_identical(seen$effects$value, found$mean)
  expect_identical(seen$design$scenario, "pool")
  expect_identical(lengths(seen$data), c(x = 48L, arm = 24L, probability = 24L, outcome = 24L))
  expect_equal(found$treated, 0.5, tolerance = 0.5)
})

test_that("an acquisition in R may use with(), and still sees its own variables", {
  power <- 2
  by_with <- function(posterior, context) with(posterior, target_covariance[, , 1]^power / (variance + noise))
  expect_equal(ace_scores(finished(method = by_with)), ace_scores(finished()))
})
