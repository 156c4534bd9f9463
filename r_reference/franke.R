# The problem of Section 4, for a matrix `x` of points in the unit square.

franke_means <- function(x) {
  bump <- function(centre, spread) exp(-(9 * x[, 1] - centre[1])^2 / spread[1] - (9 * x[, 2] - centre[2])^2 / spread[2])
  control <- 0.75 * (bump(c(2, 2), c(4, 4)) + bump(c(-1, -1), c(49, 10)))
  cbind(control, control + 0.5 * bump(c(7, 3), c(4, 4)) - 0.2 * bump(c(4, 7), c(1, 1)), deparse.level = 0)
}

franke_propensity <- function(x) stats::plogis(2 * x[, 1] * x[, 2] - 2)

# The `world` of loops.R, with `size` units and normal noise of standard deviation `noise`.
franke_world <- function(size, population, noise = 0) {
  x <- matrix(stats::runif(2 * size), size)
  means <- franke_means(x)
  propensity <- franke_propensity(x)
  list(
    x = x, means = means, outcomes = means + stats::rnorm(2 * size, sd = noise),
    propensity = propensity, takes = stats::rbinom(size, 1, propensity),
    population = population, population_propensity = franke_propensity(population)
  )
}
