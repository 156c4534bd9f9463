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

test_that("several problems, models and sizes make one table, with Python's paired differences", {
  arguments <- list(methods = c("ace", "random"), n = c(20, 24), replications = 3, seed = 1, jobs = 1, metrics = "pehe")
  problems <- list(surface = "franke", wave = wave())
  found <- do.call(ace_simulate, c(list(problems, "pool", models = c(ours = "joint", theirs = "paper")), arguments))
  cells <- expand.grid(
    method = c("ace", "random"), n = c(20L, 24L), model = c("ours", "theirs"), problem = names(problems),
    stringsAsFactors = FALSE, KEEP.OUT.ATTRS = FALSE
  )
  expect_identical(tidy(found)[names(cells)], cells)
  gaps <- ace_differences(found, method = "random")
  for (figure in c("rmse", "pehe")) {
    expect_equal(gaps$difference[gaps$figure == figure], -diff(found[[figure]])[c(TRUE, FALSE)])
  }
  part <- found[found$problem == "surface" & found$model == "ours", ]
  part$mine <- 1:4 / 2
  in_python <- do.call(reticulate::import("ace_py")$simulate, c("franke", "pool", encode_arguments(arguments)))
  expect_equal(ace_differences(part)$difference_se, vapply(in_python$differences(), `[[`, 0, "difference_se"))
  expect_refusal(ace_differences(rbind(part, part)), "Some rows have the same")
  expect_refusal(ace_differences(transform(part, seed = 1:4)), "share a seed")
  expect_refusal(ace_simulate(problems, "pool", dropout = function(x) 0.1), "one problem's covariates")
})

test_that("Eq. 9 in R is planned as the built-in one is", {
  copy <- function(posterior, context) posterior$target_covariance[, , 1]^2 / (posterior$variance + posterior$noise)
  found <- ace_simulate("franke", "pool", list("ace", copy), 30, 2, floor = 0, seed = 1, jobs = 1)
  expect_equal(found$rmse[2], found$rmse[1])
  expect_length(ace_details(found)$notes, 0)
})

test_that("the paper's tables take a method of one's own, and its figures are drawn from the rows", {
  found <- ace_reproduce(1, jobs = 1, method = "space-filling")
  expect_in("2A", found$paper_scenario[found$method == "space-filling"])
  expect_equal(ace_replications(found[found$estimand == "total_effect", ])$total_effect, tail(found$mean, 3))
  withr::local_pdf(NULL)
  for (which in c("total_effects", "treated_points")) expect_silent(plot(found, which))
  expect_refusal(plot(found[1, ], "treated_points"), "ATTE")
})

test_that("real data with one outcome for each unit are a problem", {
  real <- transform(people(), y = age / 10 + 2 * id %% 2, group = c("b", "a"), gain = 3)
  truth <- function(...) {
    ace_simulate(ace_table_problem(real, ~y, covariates = ~age, ...), "pool", "random", 20, 1, jobs = 1)$truth
  }
  expect_equal(c(truth(effect = 1.5), truth(effect = "gain")), c(1.5, 3))
  expect_equal(truth(arm = "group", arms = c("b", "a")), -2, tolerance = 0.1)
})

test_that("a table's arms, covariates and truths are not mistaken", {
  known <- transform(people(), y0 = age / 10, y1 = age / 5, y2 = age / 2)
  expect_refusal(ace_table_problem(known, ~ y0 + y1), "named like the outcomes")
  expect_refusal(ace_table_problem(known, c(treatment = "y1", control = "y0"), covariates = ~age), "control first")
  problem <- ace_table_problem(known, ~ y0 + y1, covariates = ~age)
  expect_refusal(ace_simulate(problem, "pool", arms = c("y1", "y0")), "would take its outcomes")
  expect_refusal(ace_baseline(withr::local_tempfile(), "none", problem, n = 20), "ace_case")
  found <- ace_simulate(problem, "pool", NULL, 20, 2, estimators = c("aipw", "model"), seed = 1, jobs = 1)
  gaps <- ace_differences(found)
  expect_equal(gaps$difference[gaps$figure %in% c("population_rmse", "rmse")], diff(found$population_rmse, 2))
})
