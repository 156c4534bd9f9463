# The checks of a study's decisions: whom it took, with which chances, and which arm it then drew.

check_draws <- function(part) {
  u <- uniform_draws(part$texts)
  arms <- vapply(seq_along(u), function(i) {
    if (is.na(part$slot[i])) drawn_arm(part$chances[i, ], u[i]) else wheel_arm(part$ratio[i, ], part$slot[i], u[i])
  }, 0)
  # A cohort's slots must hold equally many clusters, to within one, and so must they in each of its strata.
  unevenness <- function() {
    dealt <- which(!is.na(part$slot) & !duplicated(part$cluster))
    groups <- c(split(dealt, part$cohort[dealt]), split(dealt, paste(part$cohort, part$stratum)[dealt]))
    counts <- lapply(groups, function(own) tabulate(part$slot[own] + 1, sum(least_whole(part$ratio[own[1], ]))))
    max(0, vapply(counts, function(own) diff(range(own)), 0) - 1)
  }
  asked_for(
    part,
    arms = absolutely(arms[match(part$cluster, part$cluster)]), "slots' unevenness" = absolutely(unevenness())
  )
}

target_of <- function(part) {
  replace(part$target, "weights", list(given_or(part$target$weights, study_weights(part$weighting))))
}

# How far the logged plan's drop in the estimand's variance is from that of R's own plan.
plan_shortfall <- function(part, process) {
  choices <- choices_of(process, part$later, part$pending, part$x, target_of(part), part$method)
  numbered <- function(plan) plan$unit + (plan$arm - 1) * nrow(part$x)
  own <- planned(choices, numbered(part$start), length(part$plan$unit))
  abs(after_plan(choices, numbered(part$plan))$drop / after_plan(choices, own)$drop - 1)
}

# The factor on each unit's cost: an overhead, and how far its quarter of the pool has had its share of the units `run`.
surcharges <- function(costs, run) {
  quarter <- findInterval(costs, stats::quantile(costs, 1:3 / 4), left.open = TRUE) + 1
  had <- (tabulate(quarter[run], 4) / proportions(tabulate(quarter, 4)) + 4) / (length(run) + 4)
  (1 + mean(costs) / costs / 2) / 1.5 * had[quarter]^2
}

# The candidates' scores over their costs: a column for each arm, or one column where the units choose their arms.
candidate_scores <- function(part, process = fit_of(part$model)$process) {
  e <- part[["e"]]
  if (is.null(e) && !is.null(part$raw)) e <- propensities(part$weighting$fitted, part$raw)
  found <- if (part$method == "space-filling") {
    matrix(space_filling(part$x, part$taken, part$pool), nrow(part$x), max(length(part$ours$chances), 1))
  } else {
    bonus <- part[["c"]] * sqrt(log(part$step))
    process_scores(part$method, process, part$later, part$pending, part$x, target_of(part), e, bonus, part$sign)
  }
  arm_cost <- given_or(part$arm_cost, rep(is.null(part$costs), ncol(found)))
  cost <- each_row(arm_cost, found)
  if (length(part$costs)) {
    own <- part$costs$rows
    cost <- (cost + part$costs$pool[own]) * surcharges(part$costs$pool + mean(arm_cost), part$costs$run)[own]
  }
  by_arm <- function(values) if (is.null(e) || ncol(values) == 1) values else cbind(expected_score(values, e))
  # Eq. 9 squares a covariance that is what is left of n far larger prior ones, and so keeps their rounding errors.
  lost <- if (part$method %in% c("ace", "imse")) {
    2 * .Machine$double.eps * max(process$covariance) * sqrt(length(process$y) / max(found) / min(process$noise))
  }
  structure(by_arm(found) / by_arm(cost), lost = sum(lost))
}

# How far the chosen unit's expected score falls short of the best, as a share of that.
choice_shortfall <- function(part, scores) {
  least <- floor_at(part, part$decision + 1)
  expected <- if (is.null(part$ratio)) {
    (1 - ncol(scores) * least) * apply(scores, 1, max) + least * rowSums(scores)
  } else {
    scores %*% (proportions(part$ratio) / colMeans(scores))
  }
  (max(expected) - expected[part$chosen]) / max(abs(max(expected)), 1e-300)
}

# The chosen unit's chances before the floor. If `rounding` could reorder its best arms, the study may favour any.
chosen_chances <- function(part, process, own, rounding) {
  if (!is.null(part$ratio)) {
    alike <- part$earlier$stratum == part$stratum
    weight <- kernel_weights(process$prior, rbind(part$earlier$x, part$x[part$chosen, ]), alike)
    own <- part_numbers(part$ratio, part$earlier$arm, part$earlier[["part"]])
    return(lightest(weight, own, sum(least_whole(part$ratio)), alike))
  }
  close <- max(own) - own <= rounding + 1e-9 * abs(max(own))
  tied <- max(own) - own <= 1e-12 * abs(max(own))
  theirs <- close & part$ours$chances >= max(part$ours$chances) - 1e-12
  if (any(theirs) && any(tied != close)) proportions(theirs) else favouring(own)
}

check_scores <- function(part) {
  process <- if (!is.null(part$model)) fit_of(part$model)$process
  condition <- if (!is.null(process)) condition_of(process)
  t <- part$decision + 1
  if (part$method %in% c("thompson", "exploration", "epsilon-greedy", "ucb") && isTRUE(part$assigns == 1)) {
    belief <- process_beliefs(with_later(process, part$later), part$x, part$sign)
    told <- tabulate(c(process$arm, part$later$arm), length(belief$mean))
    q <- bandit_chances(part, belief, t, told / (told + part$awaited))
    # With over two arms, the study makes 2,000 draws. A share of those has a standard error of at most 0.011.
    return(structure(chance_checks(part, list(q), t, part[["arm"]], 0.05 * (length(q) > 2)), condition = condition))
  }
  scores <- candidate_scores(part, process)
  lost <- attr(scores, "lost")
  rounding <- (lost + .Machine$double.eps * sum(condition)) * max(abs(scores))
  found <- asked_for(
    part,
    "next decision" = checked(scores, 0, lost),
    "chosen unit's scores" = checked(scores[part$chosen, ], max(abs(scores)), lost),
    choice = absolutely(choice_shortfall(part, scores), lost),
    "plan's shortfall" = absolutely(plan_shortfall(part, process), 1e-4)
  )
  delayedAssign("q", chosen_chances(part, process, scores[part$chosen, ], rounding))
  structure(c(found, chance_checks(part, list(q), t, part[["arm"]])), condition = condition)
}

# `q` lists a rule's chances at the decisions `t`. `error` is that of the study's approximation to Thompson's chances,
# which exploration sampling magnifies when it divides by the sum of p (1 - p).
chance_checks <- function(design, q, t, arm, error = 0) {
  drawn_part <- function(q, t, arm, u) drawn_arm(proportions(part_chances(q, design, t)[[arm]]), u) - 1
  asked_for(
    design,
    chances = list(
      value = do.call(rbind, Map(coin, q, list(design), t)),
      scale = vapply(q, function(own) 1 / given_or(attr(own, "divisor"), 1), 0)^(error > 0),
      tolerance = error * design$method %in% c("thompson", "exploration")
    ),
    parts = absolutely(mapply(drawn_part, q, t, arm, uniform_draws(design$texts)))
  )
}

check_chances <- function(part) {
  ratio <- given_or(part$ratio, rep(1, part$arms))
  parts <- sum(least_whole(ratio))
  own_part <- part_numbers(ratio, part$arm, part[["part"]])
  rows <- function(own) part$x[own, , drop = FALSE]
  bandit <- function(i) {
    seen <- which(part$told < i)
    seen <- seen[order(part$order[seen])]
    counts <- tabulate(part$arm[seq_along(part$arm) < i & part$left >= i], part$arms)
    told <- tabulate(part$arm[seen], part$arms)
    if (min(told) < 2) {
      return(favouring(-pmin(counts, 2)))
    }
    belief <- if (length(part$x)) {
      lapply(linear_beliefs(rows(seen), part$arm[seen], part$sign * part$y[seen], rows(i)), drop)
    } else {
      arm_beliefs(part$arm[seen], part$y[seen], part$sign, part$binary == 1, part$plain == 1)
    }
    bandit_chances(part, belief, i, told / counts)
  }
  one <- function(i) {
    before <- seq_len(i - 1)
    alike <- before[part$stratum[before] == part$stratum[i]]
    switch(part$method,
      "warm-up" = favouring(-tabulate(own_part[alike], parts)),
      random = , uniform = , cohort = proportions(ratio),
      minimisation = lightest(
        shared_levels(rows(c(alike, i)), part$factor), own_part[alike], parts, rep(!is.null(part$ratio), length(alike))
      ),
      atkinson = atkinson(rows(before), part$arm[before], rows(i), part$arms),
      bandit(i)
    )
  }
  # These two rules carry a state from unit to unit, so each works through a whole run of units at once.
  q <- list()
  if (part$method == "blocks") {
    for (own in split(seq_along(part$arm), part$stratum)) q[own] <- asplit(block_chances(part$arm[own], ratio), 1)
  } else if (part$method == "matching-on-the-fly") {
    q <- asplit(matching_chances(rows(seq_len(max(part$which))), part$arm[seq_len(max(part$which))]), 1)
  } else {
    q[part$which] <- lapply(part$which, one)
  }
  # The study finds Thompson's chances on a grid, unless there are two normal beliefs.
  on_grid <- part$arms > 2 || part$binary == 1 && length(part$x) == 0
  chance_checks(part, q[part$which], part$which, part$arm[part$which], 1e-3 * on_grid)
}

# One contrast's tests at the planned looks, and its estimate now.
check_looks <- function(part) {
  alpha <- 0.025 / part$tests
  t <- part$information
  s <- part$spending
  final <- part$final == 1
  z <- z_score(part$sign * part$value / part$se, part$df)
  efficacy <- efficacy_bounds(t, spent_by(s, alpha))
  futility <- efficacy
  for (k in which(!final)) futility[k] <- min(futility_bound(s[seq_len(k)], part$interims, alpha), efficacy[k])
  decisions <- ifelse(z >= efficacy, 1, ifelse(z <= -efficacy, -2, -(z < futility)))
  information <- function() {
    own <- part[["contrast"]] != 0
    reached <- drop(part$outcomes %*% own) / mean(own) / part$budget
    Reduce(function(last, now) max(now, last + 0.002), reached, accumulate = TRUE)
  }
  spending <- function() {
    fraction <- rowSums(part$outcomes) / part$budget
    ifelse(final, if (is.null(part$reached)) s else last_spending(fraction, part$unenrolled, part$reached), fraction)
  }
  after_stopping <- function(now) {
    method <- if (decisions[length(t)] == 1) stagewise else repeated
    found <- method(replace(t, length(t), now$information), s, z_score(part$sign * now$value / now$se, now$df), alpha)
    effects <- now$value + part$sign * now$se * stats::qt(stats::pnorm(pmin(pmax(found$deviates, -7), 7)), now$df)
    effects <- pmin(pmax(effects, part$bounds[1]), part$bounds[2])
    list(
      estimate = checked(effects[1], now$se, 1e-4), interval = checked(sort(effects[2:3]), now$se, 1e-4),
      "p-value" = absolutely(min(2 * part$tests * found$p, 1), 1e-4)
    )
  }
  asked_for(
    part,
    z = checked(z, 1), information = absolutely(information()), "spending times" = absolutely(spending()),
    "efficacy bounds" = absolutely(efficacy, 1e-4), "futility bounds" = absolutely(futility, 1e-4),
    decisions = absolutely(decisions), "after stopping," = after_stopping(part$now)
  )
}
