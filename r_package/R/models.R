#' Models with your own settings
#'
#' `ace_joint_gp()` is the default model with another kernel or other priors. A study's file does not hold it, so
#' pass it again to [ace_open()]. `ace_separate_gp()` is the paper's Gaussian process for each arm, with hyperparameters
#' that are given and not fitted. They are in the data's own units, as DiceKriging reports them.
#'
#' @param kernel A function of a vector of squared distances, in lengthscales. It returns a list of the correlations and
#'   of their derivatives in the squared distance.
#' @param medians Seven centres of priors, for standardised data: the shared and the effect surface's smooth amplitudes,
#'   their linear amplitudes, their lengthscales, and the noise.
#' @param ... For each arm, by its name, a list of `mean`, `variance`, `lengthscales` and `noise`. Lengthscales with
#'   names are matched to the covariates by name, and otherwise by position.
#' @return A `model` for [ace_study()] or [ace_simulate()].
#' @examples
#' people <- data.frame(id = 1:3, age = c(30, 40, 70))
#' smooth <- ace_joint_gp(function(squared) list(exp(-squared / 2), -exp(-squared / 2) / 2))
#' ace_scores(ace_study("pool", pool = people, model = smooth))
#'
#' known <- list(mean = 0, variance = 1, lengthscales = 20, noise = 0.1)
#' ace_scores(ace_study("pool", pool = people, model = ace_separate_gp(control = known, treatment = known)))
#' @export
ace_joint_gp <- function(kernel = NULL, medians = NULL) {
  if (!is.null(names(medians))) refuse("`medians` are taken by position, so give them in order and without names.")
  checked("ace_py:JointGP", list(kernel = as_kernel(kernel), medians = several(medians)))
}

#' @rdname ace_joint_gp
#' @export
ace_separate_gp <- function(...) {
  fixed <- lapply(list(...), function(arm) {
    arm <- as.list(arm)
    arm$lengthscales <- by_name(arm[["lengthscales"]], "lengthscales")
    recipe("ace_py:Hyperparameters", arm)
  })
  checked("ace_py:SeparateGP", list(fixed = fixed))
}
