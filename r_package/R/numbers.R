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
  if (setequal(names(found), study$settings$arms)) lapply(found, simplify, "") else simplify(found, "")
}

#' @rdname ace_hyperparameters
#' @export
ace_covariance <- function(study, units = NULL, real = NULL) {
  as_square(study_function(study, "covariance", units = as_described(study, units), real = several(real)))
}

as_square <- function(found) `dimnames<-`(found$matrix, rep(list(unlist(found$names)), 2))
