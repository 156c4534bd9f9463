# Scores of the candidates in `belief`, a result of posterior(): a column for each arm, or one score for each.

for_each_arm <- function(belief, numerator) {
  do.call(cbind, lapply(belief$cross_covariance, numerator)) / belief$variance
}

# Eq. 9: the drop in the estimand's variance.
variance_reduction <- function(belief, weights) {
  for_each_arm(belief, function(covariance) drop(weights %*% covariance)^2)
}

# The drop in the population's mean variance, which integrated mean squared error designs maximise.
mean_variance_reduction <- function(belief, weights) {
  for_each_arm(belief, function(covariance) drop(weights %*% covariance^2))
}

# Eqs. 11 and 16: the expected score of a unit that takes arm 1 with probability `e`.
expected_score <- function(scores, e) rowSums(cbind(1 - e, e) * scores)

# Eq. 17.
expected_gain <- function(belief, e) e * effects(belief$mean)

# Eq. 15.
gain_variance <- function(belief, e) e * rowSums(belief$variance) + e * (1 - e) * effects(belief$mean)^2

# Eq. 14 after `size` units, with beta = c^2 log(size) as in Section 4.
upper_confidence_bound <- function(belief, e, size, c) {
  expected_gain(belief, e) + c * sqrt(log(size) * gain_variance(belief, e))
}

# A method's scores by name. `e` is NULL where we assign the arm.
acquire <- function(method, belief, weights, e = NULL, size = NULL, c = 0.01) {
  by_arm <- function(scores) if (is.null(e)) scores else expected_score(scores, e)
  switch(method,
    ace = by_arm(variance_reduction(belief, weights)),
    imse = by_arm(mean_variance_reduction(belief, weights)),
    alc = by_arm(belief$variance),
    greedy = expected_gain(belief, e),
    ucb = upper_confidence_bound(belief, e, size, c),
    stop("Unknown method: ", method)
  )
}
