# Ratios, p-values and subgroups, as in docs/inference.md. An estimate is a list of `value`, `variance` and `df`.

p_value <- function(found) 2 * stats::pt(-abs(found$value) / sqrt(found$variance), found$df)

# The confidence sequence's p-value, which is one over the normal mixture's likelihood ratio.
sequence_p_value <- function(found) {
  shrunk <- 12.5 / (found$n + 12.5)
  squared <- found$value^2 / found$variance
  min(((found$df + shrunk * squared) / (found$df + squared))^((found$df + 1) / 2) / sqrt(shrunk), 1)
}

# Welch's (1951) test that some independent estimates have one mean.
interaction_p_value <- function(value, variance, df) {
  k <- length(value)
  share <- proportions(1 / variance)
  spread <- sum((1 - share)^2 / df) / (k^2 - 1)
  between <- sum((value - sum(share * value))^2 / variance) / (k - 1)
  stats::pf(between / (1 + 2 * (k - 2) * spread), k - 1, 1 / (3 * spread), lower.tail = FALSE)
}
