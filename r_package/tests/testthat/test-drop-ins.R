# The effect at every unit is 1.
arguments <- list(
  B = 2, n_train = 24, n_cand = 50, n_init = 16, X_test = cbind(1:9, c(5, 2, 8, 1, 9, 4, 7, 3, 6)) / 10,
  Covariate_model = function(n) matrix(runif(2 * n), n), Propensity_model = function(x) x[1] - x[2],
  Outcome_model = function(x, a) sum(x) + a
)

call_with <- function(name, ...) {
  given <- utils::modifyList(arguments, list(...))
  withr::with_seed(1, do.call(name, given[intersect(names(given), names(formals(name)))]))
}

test_that("each drop-in has the arguments of its Python twin, and finds the effect", {
  ace_study("arrivals")
  mirror <- reticulate::import("ace_py.mirror")
  for (name in grep("^Simulation", names(mirror), value = TRUE)) {
    expect_identical(names(formals(name)), setdiff(names(formals(mirror[[name]])), c("seed", "...")))
    found <- call_with(name)
    expect_vector(found, double(), 2)
    if (startsWith(name, "Simulation3")) {
      expect_in(round(found, 9), 1:24)
    } else {
      expect_equal(found, c(1, 1), tolerance = 0.2)
    }
  }
})

test_that("set.seed() makes a drop-in repeat, and callbacks get plain vectors", {
  noisy <- function(x, a) {
    stopifnot(is.vector(x), length(x) == 2, a %in% 0:1)
    a + rnorm(1)
  }
  run <- function() call_with("Simulation2_VR", Outcome_model = noisy, Propensity_model = NULL)
  expect_identical(run(), run())
})

test_that("a callback's NA is refused, and so is an unknown target", {
  expect_refusal(call_with("Simulation2_VR", Outcome_model = function(x, a) NA), "Outcome_model must be one finite")
  expect_refusal(call_with("Simulation2_VR", target = "ATX"), "Unknown target")
})

test_that("a drop-in is silenced by its argument or by the option", {
  shown <- function(...) {
    reticulate::py_capture_output({
      # The bar is drawn at once only on a terminal.
      reticulate::py_run_string("import sys; sys.stderr.isatty = lambda: True")
      call_with("Simulation_random", ...)
    })
  }
  expect_match(shown(), "0/2")
  expect_match(shown(progress = FALSE), "^\\s*$")
  expect_match(withr::with_options(list(acecausal.progress = FALSE), shown()), "^\\s*$")
})

test_that("Eval and inv_logit take what the scripts give them", {
  expect_equal(apply(cbind(a = c(1, 3)), 2, Eval, true = 1), list(a = list(bias = 1, RMSE = sqrt(2))))
  expect_equal(Eval(2, 1), list(bias = 1, RMSE = 1))
  expect_identical(inv_logit(c(0, 1000)), c(0.5, 1))
})
