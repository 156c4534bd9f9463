# Pseudo-outcomes, for the types whose estimand is no plain mean. Each estimate is a function of the units' `values`
# and weights `w`. A unit's influence is the derivative in its weight, which a complex step gives to full precision.

influences <- function(f, w) vapply(seq_along(w), function(i) Im(f(w + 1e-30i * (seq_along(w) == i))) * 1e30, 0)

# Sums of `w` over the units whose `y` is below, or at, each of the sorted `levels`.
weight_below <- function(y, w, levels) c(0, cumsum(w[order(y)]))[findInterval(levels, sort(y), left.open = TRUE) + 1]
weight_at <- function(y, w, levels) diff(c(weight_below(y, w, levels), sum(w)))

# Kaplan and Meier's curve, from time 0 to the horizon.
survival_curve <- function(values, w, horizon) {
  times <- sort(unique(values[, 1]))
  hazard <- weight_at(values[, 1], w * values[, 2], times) / (sum(w) - weight_below(values[, 1], w, times))
  reached <- times <= horizon
  list(widths = diff(c(0, times[reached], horizon)), heights = cumprod(c(1, 1 - hazard[reached])))
}

arm_estimates <- list(
  rate = function(values, w, horizon) sum(w * values[, 1]) / sum(w * ifelse(values[, 2] > 0, values[, 2], 1)),
  "restricted mean" = function(values, w, horizon) sum(do.call(`*`, survival_curve(values, w, horizon))),
  survival = function(values, w, horizon) rev(survival_curve(values, w, horizon)$heights)[1]
)

# Cox's score for two groups, with Efron's rule for ties.
cox_score <- function(values, treated, w, beta) {
  times <- sort(unique(values[, 1]))
  tied <- weight_at(values[, 1], values[, 2], times)
  when <- rep(seq_along(times), tied)
  gone <- (sequence(tied) - 1) / tied[when]
  ended <- function(v) weight_at(values[, 1], v * values[, 2], times)[when]
  risk <- function(v) sum(v) - weight_below(values[, 1], v, times)[when] - gone * ended(v)
  share <- risk(w * treated * exp(beta)) / risk(w * exp(beta * treated))
  sum(w * treated * values[, 2]) - sum(ended(w) / tied[when] * share)
}

# Each gives the effect between two arms, and the influences on it.
pair_estimates <- list(
  "net benefit" = function(values, treated, w) {
    y <- values[, 1]
    levels <- sort(unique(y))
    f <- function(w) {
      control <- w * (!treated) / sum(w[!treated])
      ahead <- 2 * weight_below(y, control, levels) + weight_at(y, control, levels) - 1
      sum(weight_at(y, w * treated, levels) * ahead) / sum(w[treated])
    }
    list(value = f(w), influence = influences(f, w))
  },
  "log hazard ratio" = function(values, treated, w) {
    beta <- stats::uniroot(function(beta) cox_score(values, treated, w, beta), c(-15, 15), tol = 1e-14)$root
    information <- -influences(function(beta) cox_score(values, treated, w, beta), beta)
    list(value = beta, influence = influences(function(w) cox_score(values, treated, w, beta), w) / information)
  }
)

# For each unit, its arm's estimate and its influence on that. Between pairs, the reference is the arm with the negative
# coefficient in `contrast`, and its units' influences are averaged over the other arms in their coefficients' ratio.
linearised_outcomes <- function(kind, values, arm, w, horizon, contrast) {
  value <- influence <- numeric(length(arm))
  present <- sort(unique(arm))
  base <- arm == present[which.min(contrast[present])]
  shares <- proportions(pmax(contrast, 1e-300) * seq_along(contrast) %in% arm[!base])
  for (a in present) {
    own <- arm == a
    if (kind %in% names(arm_estimates)) {
      f <- function(w) arm_estimates[[kind]](values[own, , drop = FALSE], w, horizon)
      value[own] <- f(w[own])
      influence[own] <- influences(f, w[own])
    } else if (!any(own & base)) {
      pair <- own | base
      found <- pair_estimates[[kind]](values[pair, , drop = FALSE], own[pair], w[pair])
      value[own] <- found$value
      influence[pair] <- influence[pair] + found$influence * ifelse(own[pair], 1, -shares[a])
    }
  }
  in_arm <- function(v) stats::ave(v, arm, FUN = sum)
  list(value = value, influence = influence, pseudo = value + in_arm(w) * influence - in_arm(w * influence))
}

# With no adjustment, the variance is the sum of squared influences: Greenwood's, or Lin and Wei's.
unadjusted <- function(found, arm, contrast) {
  terms <- (contrast[arm] * found$influence)^2
  list(
    value = sum(contrast * found$value[match(seq_along(contrast), arm)]), variance = sum(terms),
    df = max(min(sum(terms)^2 / sum(terms^2), length(arm) / 3), 3)
  )
}
