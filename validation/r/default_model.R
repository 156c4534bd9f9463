# Drives the reference's default model for the validation. `folder` holds a case.

# Eq. 10 with a floor: the unit with the best score to be expected from the coin, and then its best arm.
score_given_up <- function(folder, unit, arm, floor) {
  scores <- recompute$scores(read_case(folder)$scores)[[1]]$value
  expected <- (1 - ncol(scores) * floor) * apply(scores, 1, max) + floor * rowSums(scores)
  short <- function(values, ours) (max(values) - values[ours]) / abs(max(values))
  max(short(expected, unit), short(scores[unit, ], arm))
}

climb <- function(folder) {
  model <- read_case(folder)$model
  box <- hyperprior(model)
  free <- box$lower < box$upper
  found <- stats::optim(
    model$point[free], function(values) log_posterior(replace(model$point, free, values), model),
    method = "L-BFGS-B", lower = box$lower[free], upper = box$upper[free], control = list(fnscale = -1, factr = 1e10)
  )
  found$value - log_posterior(model$point, model)
}

fit_steps <- function(folder) {
  model <- read_case(folder)$model
  condition <- kappa(fitted_covariance(model$point, model), exact = TRUE)
  c(swept_terms(model), list(pinned = pinned_down(model), condition = condition))
}
