#' Drop-ins for the paper's scripts
#'
#' These have the names and arguments of the functions in `Simulation.R` of Song, Mak and Wu (2023), so that
#' `library(acecausal)` can replace the line that sources it. They use the paper's model and rules. [set.seed()] makes
#' them repeat, but they draw other random numbers than the scripts do, so the two agree in distribution and not digit
#' for digit. They run on one job.
#'
#' @param B The number of replications.
#' @param n_train,n_cand,n_init The numbers of units in a study, in its pool, and in its warm-up.
#' @param n_batch The number of units between refits.
#' @param Covariate_model A function of `n` that draws a matrix of `n` units. Its column names reach the other two
#'   functions, so they may use `x["age"]`.
#' @param Propensity_model A function of one unit's covariates that gives the *logit* of its propensity.
#' @param Outcome_model A function of one unit's covariates and its arm, 0 or 1, that gives its outcome.
#' @param X_test A matrix of the units that the effect is about.
#' @param target The estimand, such as `"ATE"`, `"ATTE"` or `"ATO"`.
#' @param c How much to explore: the square of the paper's c.
#' @inheritParams ace_simulate
#' @param est,true Estimates, and the true value.
#' @param x Logits.
#' @return Each replication's estimate or, in Scenario 3, its total effect. `Eval()` gives a list of `bias` and `RMSE`,
#'   and `inv_logit()` probabilities.
#' @examples
#' draw <- function(n) matrix(runif(2 * n), n)
#' respond <- function(x, a) sin(3 * x[1]) + a * x[2]
#' set.seed(1)
#' test <- draw(30)
#' found <- Simulation2_VR(
#'   B = 2, n_train = 20, n_cand = 60, n_init = 12,
#'   Covariate_model = draw, Outcome_model = respond, X_test = test
#' )
#' Eval(found, mean(test[, 2]))
#' @name drop_ins
NULL

# nolint start: object_name_linter. The names are the authors'.

#' @rdname drop_ins
#' @export
Simulation_random <- function(B, n_train, Covariate_model, Propensity_model = NULL, Outcome_model, X_test,
                              target = "ATE", progress = NULL) {
  mirror("Simulation_random")
}

#' @rdname drop_ins
#' @export
Simulation_space_filling <- function(B, n_train, n_cand, Covariate_model, Propensity_model = NULL, Outcome_model,
                                     X_test, target = "ATE", progress = NULL) {
  mirror("Simulation_space_filling")
}

#' @rdname drop_ins
#' @export
Simulation1_VR <- function(B, n_train, n_init, n_batch = 10, Covariate_model, Outcome_model, X_test, progress = NULL) {
  mirror("Simulation1_VR")
}

#' @rdname drop_ins
#' @export
Simulation1_ALC <- function(B, n_train, n_init, n_batch = 10, Covariate_model, Outcome_model, X_test, progress = NULL) {
  mirror("Simulation1_ALC")
}

#' @rdname drop_ins
#' @export
Simulation2_VR <- function(B, n_train, n_cand, n_init, Covariate_model, Propensity_model = NULL, Outcome_model,
                           X_test, target = "ATE", progress = NULL) {
  mirror("Simulation2_VR")
}

#' @rdname drop_ins
#' @export
Simulation2_ALC <- function(B, n_train, n_cand, n_init, Covariate_model, Propensity_model = NULL, Outcome_model,
                            X_test, target = "ATE", progress = NULL) {
  mirror("Simulation2_ALC")
}

#' @rdname drop_ins
#' @export
Simulation3_random <- function(B, n_train, Covariate_model, Propensity_model, Outcome_model, progress = NULL) {
  mirror("Simulation3_random")
}

#' @rdname drop_ins
#' @export
Simulation3_greedy <- function(B, n_train, n_cand, n_init, Covariate_model, Propensity_model, Outcome_model,
                               progress = NULL) {
  mirror("Simulation3_greedy")
}

#' @rdname drop_ins
#' @export
Simulation3_UCB <- function(B, n_train, n_cand, n_init, Covariate_model, Propensity_model, Outcome_model, c = 1,
                            progress = NULL) {
  mirror("Simulation3_UCB")
}

#' @rdname drop_ins
#' @export
Eval <- function(est, true) python("ace_py.mirror:Eval", list(est = several(c(est)), true = drop(true)))

# nolint end

#' @rdname drop_ins
#' @export
inv_logit <- function(x) stats::plogis(x)

# Passes on all the arguments of the function that calls it.
mirror <- function(name, frame = parent.frame()) {
  arguments <- sapply(names(formals(name, environment(mirror))), get, envir = frame, simplify = FALSE)
  arguments$progress <- shows_progress(arguments$progress)
  if (!is.null(arguments$X_test)) arguments$X_test <- as.matrix(arguments$X_test)
  # Python holds the columns in the order of X_test. A unit goes to the callbacks with its names, in the order drawn.
  held <- drawn <- colnames(arguments$X_test)
  note_names <- function(x) {
    drawn <<- colnames(x)
    if (!setequal(held, drawn) || anyDuplicated(drawn)) held <<- drawn
    columns_in_order(x, held)
  }
  named <- function(x) {
    if (length(x) == length(held)) names(x) <- held
    if (identical(held, drawn)) x else x[drawn]
  }
  arguments$Covariate_model <- callback(arguments$Covariate_model, "Covariate_model", after = note_names)
  for (model in intersect(c("Propensity_model", "Outcome_model"), names(arguments))) {
    arguments[[model]] <- callback(arguments[[model]], model, before = named)
  }
  as.vector(python(paste0("ace_py.mirror:", name), c(arguments, seed = as_seed(NULL))))
}
