people <- function(n = 60) {
  index <- seq_len(n)
  data.frame(id = index, age = 20 + (index * 7) %% 53, site = factor(c("north", "south", "east")[index %% 3 + 1]))
}

# The effect is 2, and the noise depends only on the id.
respond <- function(batch) {
  index <- as.numeric(batch$id)
  batch$outcome <- (index * 7) %% 53 / 20 + 2 * (batch$arm == "treatment") + sin(index * 100) / 5
  batch
}

advance <- function(study, rounds = 1, n = 10) {
  do.call(rbind, lapply(seq_len(rounds), function(round) {
    batch <- ace_ask(study, n)
    ace_tell(study, respond(batch))
    batch
  }))
}

finished <- function(...) {
  study <- ace_study("pool", people(), seed = 1, ...)
  advance(study, 3)
  study
}

expect_refusal <- function(code, text) testthat::expect_error(code, text, class = "ace_error")

expect_plain <- function(frame) {
  testthat::expect_identical(class(frame), "data.frame")
  testthat::expect_true(all(vapply(frame, function(column) is.atomic(column) && is.null(dim(column)), NA)))
  testthat::expect_setequal(names(attributes(frame)), c("names", "row.names", "class"))
}

in_new_r <- function(f, ..., env = character()) {
  callr::r(f, list(...), env = c(callr::rcmd_safe_env(), env), timeout = 120)
}

run_python <- function(...) {
  withr::local_envvar(PYTHONPATH = system.file("python", package = "acecausal"))
  system2(reticulate::py_exe(), shQuote(c(...)), stdout = TRUE, stderr = FALSE)
}
