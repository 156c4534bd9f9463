#' The model's own numbers
#'
#' `ace_hyperparameters()` gives the values behind the model's estimate, by name and in the data's units. With
#' `model = "paper"` they are a list for each arm, which [ace_separate_gp()] takes back. `ace_covariance()` gives the
#' posterior covariance of the expected outcomes, before intervals are widened.
#'
#' @inheritParams ace_estimate
#' @return A nested list of named numbers; and a matrix with a row and a column for each unit in each arm, named
#'   `"id:arm"`.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' str(ace_hyperparameters(study))
#' ace_covariance(study, data.frame(age = c(30, 60)))
#' @export
ace_hyperparameters <- function(study) {
  simplify <- function(values, name) {
    if (is.list(values) && name %in% c("", "shared", "effect")) Map(simplify, values, names(values)) else unlist(values)
  }
  found <- study_function(study, "hyperparameters")
  if (is.null(found[["centres"]])) lapply(found, simplify, "") else simplify(found, "")
}

#' @rdname ace_hyperparameters
#' @export
ace_covariance <- function(study, units = NULL, real = NULL) {
  as_square(study_function(study, "covariance", units = as_described(study, units), real = several(real)))
}

#' Draw from the posterior
#'
#' Joint draws of each unit's expected outcome under each arm, as wide as the study's intervals. Any summary of the
#' effects, such as the share who benefit, then has an interval of its own.
#'
#' @inheritParams ace_estimate
#' @param count The number of draws.
#' @param seed A whole number. By default it is drawn from R's generator, so [set.seed()] makes the draws repeat.
#' @return An array of draws by units by arms.
#' @examples
#' study <- ace_study("pool", pool = data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50), seed = 1)
#' batch <- ace_ask(study, 20)
#' ace_tell(study, transform(batch, outcome = rnorm(20) + (arm == "treatment")))
#' draws <- ace_draws(study, 200)
#' quantile(rowMeans(draws[, , "treatment"] > draws[, , "control"]), c(0.025, 0.5, 0.975))
#' @export
ace_draws <- function(study, count, units = NULL, seed = NULL, real = NULL) {
  units <- as_described(study, units)
  found <- study_function(study, "draws", count = count, units = units, seed = as_seed(seed), real = several(real))
  `dimnames<-`(found$draws, list(draw = NULL, id = unlist(found$ids), arm = unlist(found$arms)))
}

as_square <- function(found) `dimnames<-`(found$matrix, rep(list(unlist(found$names)), 2))
