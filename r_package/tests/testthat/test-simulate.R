wave <- function() {
  ace_problem(
    function(n) matrix(runif(n), n), function(x) cbind(sin(6 * x), sin(6 * x) + 1),
    noise = function(x) matrix(rnorm(2 * nrow(x), sd = 0.1), ncol = 2), propensity = function(x) 0.3 + 0.4 * x[, 1],
    pool_size = 60
  )
}

test_that("a problem in R repeats by its seed, and says that it runs on one job", {
  simulate <- function(...) as.data.frame(ace_simulate(wave(), "observed", n = 25, replications = 2, ...))
  found <- simulate(seed = 1, jobs = 1)
  expect_equal(found$truth, c(1, 1))
  expect_lt(max(found$rmse), 0.5)
  expect_false(identical(simulate(seed = 1, jobs = 1, propensity = NULL)$rmse, found$rmse))
  expect_message(expect_identical(simulate(seed = 1, jobs = 2), found), "runs on one job")
  expect_identical(withr::with_seed(3, simulate(jobs = 1)), withr::with_seed(3, simulate(jobs = 1)))
})

test_that("several jobs give what one does, and none outlives R", {
  arguments <- list("franke", "pool", n = 25, replications = 2, seed = 1, progress = FALSE)
  script <- withr::local_tempfile(fileext = ".R")
  writeLines(sprintf("dput(do.call(acecausal::ace_simulate, %s)$rmse)", deparse1(c(arguments, jobs = 2))), script)
  # This returns only once every process has let go of the output.
  output <- system2(file.path(R.home("bin"), "Rscript"), script, stdout = TRUE, stderr = TRUE, timeout = 120)
  expect_no_match(output, "leaked")
  expect_equal(eval(str2lang(output[length(output)])), do.call(ace_simulate, c(arguments, jobs = 1))$rmse)
})

test_that("methods in R keep their names beside built-in ones", {
  doubt <- function(posterior, context) posterior$variance
  found <- ace_simulate("franke", "pool", list("random", doubt, mine = doubt), 25, 2, looks = 22, jobs = 1)
  expect_identical(found$method, rep(c("random", "doubt", "mine"), each = 2))
  single <- ace_replications(found)
  expect_equal(with(single[single$method == "mine" & single$n == 25, ], mean(value - truth)), found$bias[6])
  expect_plain(tidy(found[found$n == 25, ]))
  expect_refusal(ace_simulate("franke", "pool", flor = 0), "Unknown setting: 'flor'")
})

test_that("a table is a problem, and a run resumes from its file", {
  problem <- ace_table_problem(transform(people(), y0 = age / 10, y1 = age / 10 + 3), ~ y0 + y1)
  path <- withr::local_tempfile()
  simulate <- function() as.data.frame(ace_simulate(problem, "arrivals", "ace", 20, 2, resume = path, jobs = 1))
  first <- simulate()
  expect_equal(first$truth, 3)
  expect_identical(simulate(), first)
})

test_that("a simulated bandit gives its curves and its plot", {
  found <- ace_simulate(ace_bernoulli_arms(c(old = 0.1, new = 0.9)), "bandit", "thompson", 50, 20, seed = 1, jobs = 1)
  last <- tail(ace_curves(found), 1)
  expect_equal(last$regret, found$regret)
  expect_gt(last$share_new, last$share_old)
  file <- withr::local_tempfile(fileext = ".svg")
  plot(found, file = file)
  expect_match(readLines(file), "<svg", all = FALSE)
  expect_refusal(plot(found, file = sub("svg$", "doc", file)), "must end in")
})

test_that("a plan gives widths and the units needed", {
  plan <- ace_plan(
    people(),
    effect = 1, noise = 1, covariates = ~age, n = c(20, 60), width = 2, replications = 3, seed = 1, jobs = 1
  )
  expect_gt(plan$width[1], plan$width[2])
  expect_setequal(ace_details(plan)$needed$aim, c("power", "width"))
  expect_output(print(plan), "Supposing an effect of 1")
})

test_that("a regression check passes an unchanged method, and fails one that breaks", {
  path <- withr::local_tempfile(fileext = ".json")
  case <- ace_case(wave(), n = 15)
  expect_identical(ace_baseline(path, "none", case, replications = 3, jobs = 1)$replications, 3L)
  expect_output(print(ace_assert_no_regression(path, problems = case, jobs = 1)), "No decision changed")
  expect_identical(nrow(ace_assert_no_regression(path, problems = case, exact = TRUE, jobs = 1)), 0L)
  moved <- ace_regress(path, "alc", problems = case, exact = TRUE, jobs = 1)
  expect_in("decisions", moved$what)
  expect_false(ace_details(moved)$passed)
  expect_refusal(ace_assert_no_regression(path, "alc", problems = case, exact = TRUE, jobs = 1), "Changed from")
  calls <- 0
  brittle <- function(posterior, context) if ((calls <<- calls + 1) == 1) stop("oh") else posterior$variance
  expect_warning(
    expect_refusal(ace_assert_no_regression(path, method = brittle, problems = case, jobs = 1), "Worse than"),
    "1 of 3 replications of 'brittle'"
  )
})

test_that("a plan's effects are matched to the arms by name", {
  plan <- function(effect) {
    as.data.frame(ace_plan(
      people(),
      effect = effect, noise = 1, arms = c("a", "b", "c"), covariates = ~age, n = 30, replications = 2, seed = 1,
      jobs = 1
    ))
  }
  expect_identical(plan(c(c = 2, b = 0.5)), plan(c(0.5, 2)))
  expect_refusal(plan(c(b = 1)), "names of `effect` must be b, c")
})
