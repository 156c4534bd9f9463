#' Models with your own settings
#'
#' `ace_joint_gp()` is the default model with another kernel or other priors. A study's file does not hold it, so
#' pass it again to [ace_open()]. `ace_separate_gp()` is the paper's Gaussian process for each arm, with another mean or
#' kernel, or with hyperparameters that are given and not fitted. They are in the data's own units, as DiceKriging
#' reports them. `ace_draws_model()` lets a model that only gives posterior draws, such as BART, drive a study.
#'
#' @param kernel A function of a vector of squared distances, in lengthscales. It returns a list of the correlations and
#'   of their derivatives in the squared distance.
#' @param medians Seven centres of priors, for standardised data: the shared and the effect surface's smooth amplitudes,
#'   their linear amplitudes, their lengthscales, and the noise.
#' @param mean A prior mean: a function of the matrix of covariates that gives a vector, or a column for each arm.
#' @param sampler A function of standardised covariates `x`, arms counted from 1, and outcomes `y`. It fits any Bayesian
#'   model, and returns a function from covariates to an array of posterior draws: draws by units by arms.
#' @param ... For each arm, by its name, a list of `mean`, `variance`, `lengthscales` and `noise`. Lengthscales with
#'   names are matched to the covariates by name, and otherwise by position. An arm may also be a fit of
#'   [DiceKriging::km()] with a constant trend and its default Matern 5/2 kernel. One list of all the arms will do, as
#'   [ace_hyperparameters()] gives it.
#' @return A `model` for [ace_study()] or [ace_simulate()].
#' @examples
#' people <- data.frame(id = 1:3, age = c(30, 40, 70))
#' smooth <- ace_joint_gp(function(squared) list(exp(-squared / 2), -exp(-squared / 2) / 2))
#' ace_scores(ace_study("pool", pool = people, model = smooth))
#'
#' known <- list(mean = 0, variance = 1, lengthscales = 20, noise = 0.1)
#' fixed <- ace_separate_gp(control = known, treatment = known)
#' ace_scores(ace_study("pool", pool = people, model = fixed))
#' @export
ace_joint_gp <- function(kernel = NULL, medians = NULL) {
  if (!is.null(names(medians))) refuse("`medians` are taken by position, so give them in order and without names.")
  checked("ace_py:JointGP", list(kernel = as_kernel(kernel), medians = several(medians)))
}

#' @rdname ace_joint_gp
#' @export
ace_separate_gp <- function(..., mean = NULL, kernel = NULL) {
  arms <- list(...)
  if (length(arms) == 1 && is.null(names(arms)) && is.list(arms[[1]])) arms <- arms[[1]]
  fixed <- lapply(arms, function(arm) {
    arm <- if (inherits(arm, "km")) kriging_values(arm) else as.list(arm)
    arm$lengthscales <- by_name(arm[["lengthscales"]], "lengthscales")
    recipe("ace_py:Hyperparameters", arm)
  })
  checked("ace_py:SeparateGP", list(
    fixed = if (length(fixed)) fixed, mean = callback(mean, "mean"), kernel = as_kernel(kernel)
  ))
}

#' @rdname ace_joint_gp
#' @export
ace_draws_model <- function(sampler) {
  checked("ace_py:DrawsModel", list(sampler = callback(sampler, "sampler", "Sampler")))
}

kriging_values <- function(fit) {
  kernel <- fit@covariance
  constant <- identical(colnames(fit@F), "(Intercept)")
  if (!constant || !inherits(kernel, "covTensorProduct") || kernel@name != "matern5_2") {
    refuse('A km fit must have a constant trend and a product of Matern 5/2 kernels: km(~1, covtype = "matern5_2").')
  }
  noise <- unique(c(fit@noise.var, kernel@nugget))
  if (length(noise) > 1) refuse("A km fit must have one `noise.var` for all of its units, or a nugget.")
  # data.frame() makes up these names for a matrix that has none.
  made_up <- all(grepl("^(X|V|design[.]?)[0-9]*$", kernel@var.names))
  lengthscales <- stats::setNames(kernel@range.val, if (!made_up) kernel@var.names)
  list(mean = unname(fit@trend.coef), variance = kernel@sd2, lengthscales = lengthscales, noise = sum(noise))
}
