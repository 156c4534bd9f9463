simulated <- function(n, seed = 1, ...) {
  ace_simulate("franke", "pool", c("ace", "random"), n, replications = 3, seed = seed, jobs = 1, ...)
}
small <- simulated(20, looks = 16)
large <- simulated(24, seed = 2)
bandit <- ace_simulate("gaussian:0,1", "bandit", c("thompson", "ucb"), 40, 10, seed = 1, jobs = 1)
plan <- ace_plan(
  people(),
  effect = 1, noise = 1, covariates = ~age, n = c(20, 30), replications = 2, seed = 1, jobs = 1
)

# Each row's figures must follow from the studies that come with it.
expect_own_studies <- function(rows) {
  single <- ace_replications(rows)
  testthat::expect_identical(nrow(single), sum(rows$replications))
  row <- rep(seq_len(nrow(rows)), rows$replications)
  testthat::expect_equal(as.vector(sqrt(tapply((single$value - single$truth)^2, row, mean))), rows$rmse)
  testthat::expect_identical(single[c("method", "n")], list2DF(list(method = rows$method[row], n = rows$n[row])))
}

holds_only_data <- function(value) {
  inner <- c(if (is.list(value)) unclass(value), attributes(value)[names(attributes(value)) != "names"])
  (is.null(value) || is.atomic(value) || is.list(value)) && all(vapply(inner, holds_only_data, NA))
}

test_that("the studies follow their rows through base R", {
  both <- rbind(small, large)
  labelled <- merge(both, data.frame(method = "ace", label = "ours"))
  for (rows in list(small, both, both[6:3, ], subset(both, n > 16), split(both, both$method)$random, labelled)) {
    expect_own_studies(rows)
  }
  expect_identical(unique(ace_replications(labelled)$label), "ours")
  expect_identical(nrow(ace_replications(both[0, ])), 0L)
  expect_refusal(ace_replications(both[c("method", "rmse")]), "column `studies`")
  path <- withr::local_tempfile()
  utils::write.csv(both, path)
  expect_equal(utils::read.csv(path)$rmse, both$rmse)
})

test_that("the studies follow their rows through dplyr", {
  skip_if_not_installed("dplyr")
  both <- dplyr::bind_rows(small = small, large = large, .id = "size")
  best <- both |> dplyr::group_by(method) |> dplyr::slice_min(rmse)
  joined <- dplyr::left_join(both, data.frame(method = c("ace", "random"), ours = c(TRUE, FALSE)), "method")
  renamed <- dplyr::mutate(both, method = toupper(method))
  for (rows in list(both, dplyr::filter(both, n == 24), dplyr::arrange(both, rmse), best, joined, renamed)) {
    expect_own_studies(rows)
  }
  expect_identical(unique(ace_replications(dplyr::filter(both, n == 24))$size), "large")
  expect_identical(unique(ace_curves(dplyr::filter(bandit, method == "ucb"))$method), "ucb")
})

test_that("what describes a whole table is never given for other rows", {
  skip_if_not_installed("dplyr")
  for (rows in list(dplyr::bind_rows(plan, plan), dplyr::filter(plan, n == 20), dplyr::mutate(plan, power = 1))) {
    expect_refusal(ace_details(rows), "whole data frame")
    expect_no_match(capture_output(print(rows)), "Supposing")
  }
  expect_identical(ace_details(dplyr::mutate(plan, mine = 1)), ace_details(plan))
})

test_that("a plot shows the rows that are there", {
  skip_if_not_installed("ggplot2")
  skip_if_not_installed("dplyr")
  both <- dplyr::bind_rows(small, large)
  drawn <- ggplot2::autoplot(both)
  expect_true(ggplot2::is_ggplot(drawn))
  expect_identical(drawn$data[c("x", "y")], data.frame(x = both$n, y = both$rmse))
  expect_identical(as.character(drawn$data$group), both$method)
  expect_identical(ggplot2::autoplot(dplyr::filter(both, n == 24))$data$y, large$rmse)
  twice <- ggplot2::autoplot(rbind(large, transform(large, seed = 3L)))
  expect_identical(levels(twice$data$group), paste0(c("ace", "random"), ", seed ", c(2, 2, 3, 3)))
  expect_identical(nlevels(ggplot2::autoplot(rbind(large, large))$data$group), 4L)
  regret <- ggplot2::autoplot(dplyr::filter(bandit, method == "ucb"))$data
  expect_equal(regret$y[regret$x == 40], bandit$regret[bandit$method == "ucb"])
  expect_refusal(ggplot2::autoplot(both[0, ]), "nothing for this plot")
})

test_that("every chart is drawn, by R's graphics and by ggplot2", {
  skip_if_not_installed("ggplot2")
  path <- withr::local_tempfile(fileext = ".json")
  ace_baseline(path, "none", ace_case("franke", "pool", n = 25), replications = 3, jobs = 1)
  results <- list(
    ace_simulation = bandit, ace_plan = plan, ace_regression = ace_regress(path, method = "alc", jobs = 1),
    ace_study = ace_study("bandit", better = "higher", seed = 1)
  )
  advance(results$ace_study, 4)
  withr::local_pdf(NULL)
  for (class in names(results)) {
    expect_true(class == "ace_study" || holds_only_data(results[[class]]))
    for (which in names(charts[[class]])) {
      expect_silent(print(ggplot2::autoplot(results[[class]], which)))
      if (class != "ace_study") expect_silent(plot(results[[class]], which, main = which))
    }
  }
  effects <- ace_estimates(results$ace_study, 0.5)
  expect_identical(ggplot2::autoplot(results$ace_study, level = 0.5)$data$upper, effects$upper)
})

test_that("a saved result is whole in a session that never starts Python", {
  saved <- withr::local_tempfile(fileext = ".rds")
  saveRDS(list(small, bandit, plan), saved)
  found <- in_new_r(function(saved) {
    library(acecausal)
    results <- readRDS(saved)
    grDevices::pdf(NULL)
    lapply(results, plot)
    found <- list(ace_replications(results[[1]]), ace_curves(results[[2]]), ace_details(results[[3]]))
    c(found, reticulate::py_available())
  }, saved)
  expect_identical(found, list(ace_replications(small), ace_curves(bandit), ace_details(plan), FALSE))
})

test_that("a result from a parallel worker is the same as one from this session", {
  cluster <- parallel::makeCluster(1)
  withr::defer(parallel::stopCluster(cluster))
  parallel::clusterCall(cluster, eval, call(".libPaths", .libPaths()))
  arguments <- list("franke", "pool", c("ace", "random"), 24, replications = 3, seed = 2, jobs = 1)
  expect_identical(parallel::clusterCall(cluster, do.call, ace_simulate, arguments)[[1]], large)
})
