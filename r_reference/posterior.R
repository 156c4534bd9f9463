# One Gaussian process for each arm (Section 3.1). Arms are 0 and 1, and column a + 1 of a matrix is arm a.
# `data` is list(x = units by covariates, arm, outcome).

# Maximum likelihood for Eq. 3, with a constant mean and a product of Matern 5/2 kernels.
fit_arm <- function(x, outcome) {
  model <- DiceKriging::km(
    design = data.frame(x), response = outcome, covtype = "matern5_2", nugget.estim = TRUE,
    control = list(pop.size = 50, trace = FALSE)
  )
  hyperparameters(model)
}

hyperparameters <- function(model) {
  list(
    mean = model@trend.coef,
    variance = model@covariance@sd2,
    lengthscales = model@covariance@range.val,
    noise = model@covariance@nugget,
    log_likelihood = model@logLik
  )
}

fit_arms <- function(data) {
  lapply(0:1, function(a) fit_arm(data$x[data$arm == a, , drop = FALSE], data$outcome[data$arm == a]))
}

# Arm `a` conditioned on its data. The noise goes in as `noise.var`: DiceKriging would read a nugget as part of the
# surface, and so interpolate it wherever a point equals an observed row.
arm_model <- function(data, fits, a) {
  fit <- fits[[a + 1]]
  seen <- data$arm == a
  DiceKriging::km(
    design = data.frame(data$x[seen, , drop = FALSE]), response = data$outcome[seen], covtype = "matern5_2",
    coef.trend = fit$mean, coef.cov = fit$lengthscales, coef.var = fit$variance, noise.var = rep(fit$noise, sum(seen))
  )
}

# Eq. 4, and the blocks of Eq. 8, for both arms. `variance` is that of a new outcome, so it holds the noise.
posterior <- function(data, fits, candidates, population) {
  is_candidate <- rep(c(TRUE, FALSE), c(nrow(candidates), nrow(population)))
  points <- data.frame(rbind(candidates, population))
  arms <- lapply(0:1, function(a) {
    DiceKriging::predict(arm_model(data, fits, a), points, type = "SK", cov.compute = TRUE, checkNames = FALSE)
  })
  means <- cbind(arms[[1]]$mean, arms[[2]]$mean)
  variances <- cbind(diag(arms[[1]]$cov) + fits[[1]]$noise, diag(arms[[2]]$cov) + fits[[2]]$noise)
  list(
    mean = means[is_candidate, , drop = FALSE],
    variance = variances[is_candidate, , drop = FALSE],
    cross_covariance = lapply(arms, function(arm) arm$cov[!is_candidate, is_candidate, drop = FALSE]),
    population_mean = means[!is_candidate, , drop = FALSE],
    population_covariance = lapply(arms, function(arm) arm$cov[!is_candidate, !is_candidate, drop = FALSE])
  )
}
