# Pseudo-outcomes, for the types whose estimand is no plain mean. Each estimate is a function of the units' `values`
# and weights `w`. A unit's influence is the derivative in its weight, which a complex step gives to full precision.

influences <- function(f, w) vapply(seq_along(w), function(i) Im(f(w + 1e-30i * (seq_along(w) == i))) * 1e30, 0)

# Sums of `w` over the units whose `y` is below, or at, each of the sorted `levels`.
weight_below <- function(y, w, levels) c(0, cumsum(w[order(y)]))[findInterval(levels, sort(y), left.open = TRUE) + 1]
weight_at <- function(y, w, levels) diff(c(weight_below(y, w, levels), sum(w)))

# Times that differ only by rounding take the earliest of their values, and one at the horizon but for rounding is it.
tied_times <- function(time, horizon) {
  distinct <- sort(unique(time))
  slack <- sqrt(.Machine$double.eps)
  firsts <- distinct[c(TRUE, diff(distinct) > slack * max(mean(distinct), 1))]
  time <- firsts[findInterval(time, firsts)]
  replace(time, which(abs(time / horizon - 1) <= slack), horizon)
}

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

# Each unit's score under proportional odds, logit P(Y <= j) = cut_j - beta treated. `theta` is the cuts and beta.
odds_scores <- function(level, treated, theta) {
  last <- length(theta)
  logistic <- function(j) ifelse(j %in% c(0, last), j / last, 1 / (1 + exp(theta[last] * treated - theta[pmax(j, 1)])))
  upper <- logistic(level)
  lower <- logistic(level - 1)
  at <- function(j, p) outer(j, seq_len(last - 1), `==`) * p * (1 - p) / (upper - lower)
  cbind(at(level, upper) - at(level - 1, lower), treated * (upper + lower - 1))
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
  },
  # The log-rank score is the event less the Nelson-Aalen cumulative hazard of both arms together.
  "log-rank score" = function(values, treated, w) {
    times <- sort(unique(values[, 1]))
    hazard <- weight_at(values[, 1], w * values[, 2], times) / (sum(w) - weight_below(values[, 1], w, times))
    score <- values[, 2] - cumsum(hazard)[match(values[, 1], times)]
    f <- function(w) sum((w * score)[treated]) / sum(w[treated]) - sum((w * score)[!treated]) / sum(w[!treated])
    list(value = f(w), influence = influences(f, w))
  },
  "log odds ratio" = function(values, treated, w) {
    level <- match(values[, 1], sort(unique(values[, 1])))
    theta <- c(stats::qlogis(utils::head(cumsum(rowsum(w, level)), -1) / sum(w)), 0)
    score <- function(theta) colSums(w * odds_scores(level, treated, theta))
    for (iteration in 1:100) {
      information <- -vapply(seq_along(theta), function(j) Im(score(theta + 1e-30i * (seq_along(theta) == j))), theta)
      step <- solve(information * 1e30, score(theta))
      if (max(abs(step)) < 1e-12) break
      # Newton's step is shortened until the cuts stay in order.
      step <- step / max(abs(step), 1)
      while (is.unsorted(utils::head(theta + step, -1), strictly = TRUE)) step <- step / 2
      theta <- theta + step
    }
    last <- length(theta)
    influence <- odds_scores(level, treated, theta) %*% solve(information * 1e30)
    list(value = theta[last], influence = influence[, last])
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

# The log-rank test's two-sided p-value, with the hypergeometric variance.
log_rank_p_value <- function(values, treated) {
  times <- sort(unique(values[, 1]))
  at_risk <- function(w) sum(w) - weight_below(values[, 1], w, times)
  n <- at_risk(rep(1, length(treated)))
  share <- at_risk(treated) / n
  events <- weight_at(values[, 1], values[, 2], times)
  variance <- sum(events * share * (1 - share) * (n - events) / pmax(n - 1, 1))
  2 * stats::pnorm(-abs(sum(values[treated, 2]) - sum(events * share)) / sqrt(variance))
}
