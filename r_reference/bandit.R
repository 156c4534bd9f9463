# The two rules of Michael Knaus's lecture "Multi-armed bandits" (Causal Machine Learning, 2023/24).
# Arms are 0, 1, ..., and each has at least two outcomes.

# Each arm's sample mean and its standard error.
arm_summaries <- function(arm, outcome) {
  by_arm <- split(outcome, arm)
  list(mean = vapply(by_arm, mean, 0), se = sqrt(vapply(by_arm, stats::var, 0) / lengths(by_arm)))
}

# The lecture's Eq. 1.
ucb_arm <- function(arms, alpha) unname(which.max(arms$mean + alpha * arms$se)) - 1

# The lecture's Eq. 2.
thompson_arm <- function(arms, alpha) which.max(stats::rnorm(length(arms$mean), arms$mean, alpha * arms$se)) - 1

# The chance that Eq. 2 picks each arm: over the quantiles of its draw, the chance that every other draw is lower.
thompson_probabilities <- function(arms, alpha) {
  spread <- alpha * arms$se
  vapply(seq_along(spread), function(k) {
    wins <- function(z) stats::dnorm(z) * prod(stats::pnorm(arms$mean[k] + spread[k] * z, arms$mean[-k], spread[-k]))
    # A rival with a narrow spread makes a steep step, which the quadrature must not miss.
    steps <- (arms$mean + outer(spread, c(-8, 0, 8)) - arms$mean[k]) / spread[k]
    breaks <- sort(unique(pmin(pmax(steps, -8), 8)))
    pieces <- Map(
      function(from, to) stats::integrate(Vectorize(wins), from, to, rel.tol = 1e-9, abs.tol = 1e-12)$value,
      utils::head(breaks, -1), breaks[-1]
    )
    sum(unlist(pieces))
  }, 0)
}

# Two units for each arm, then `rule` for the rest. `outcomes` is units by arms; the result is each unit's arm.
run_bandit <- function(outcomes, rule, alpha) {
  arm <- rep(seq_len(ncol(outcomes)) - 1, 2)
  while (length(arm) < nrow(outcomes)) {
    arm <- append(arm, rule(arm_summaries(arm, outcomes[cbind(seq_along(arm), arm + 1)]), alpha))
  }
  arm
}
