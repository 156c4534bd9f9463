# Drives the reference's default model for the validation. `folder` holds a case.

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
