# The checks of a study's estimates. An estimator is a function `find` of the arms' coefficients, which gives a list of
# `value`, `variance` and `df`.

over_contrasts <- function(part, f) do.call(rbind, lapply(seq_len(nrow(part$contrasts)), f))

# `found` has a row of as_interval() for each estimate.
interval_checks <- function(found, scale, tolerance = 0) {
  list(
    estimate = checked(found[, "value"], scale, tolerance),
    "standard error" = checked(found[, "se"], 1e-6 * scale, tolerance),
    interval = checked(found[, c("lower", "upper")], scale, tolerance), "p-value" = absolutely(found[, "p"], tolerance)
  )
}

effect_checks <- function(part, find, scale, tolerance = 0) {
  ratios <- function(odds) {
    found <- over_contrasts(part, function(i) {
      log_ratio(find, part$contrasts[i, ], part$family, part$range, part[["n"]], odds)
    })
    checks <- interval_checks(found, 1, tolerance)
    # The study finds a score interval on a grid.
    if (any(found[, "by_score"] == 1)) checks$interval$tolerance <- checks[["p-value"]]$tolerance <- tolerance + 1e-4
    checks
  }
  arm_value <- function(arm) {
    found <- find(c(arm))
    interval <- as_interval(found, part$range)
    if (part$range[1] == 0) {
      # A restricted mean is taken as a risk, as a share of the horizon.
      family <- if (part$family == "count") "count" else "binary"
      most <- if (family == "count") 1 else part$range[2]
      z <- stats::qt(0.975, found$df) * c(-1, 1)
      shares <- interval[1, c("value", "se")] / most
      interval[, c("lower", "upper")] <- most * mean_at_score(z, shares[1], shares[2], family)
    }
    interval
  }
  effects <- over_contrasts(part, function(i) as_interval(find(part$contrasts[i, ]), part$bounds[i, ]))
  c(interval_checks(effects, scale, tolerance), asked_for(
    part,
    "ratio," = ratios(FALSE), "odds-ratio," = ratios(TRUE),
    "arm values," = interval_checks(
      do.call(rbind, lapply(asplit(diag(ncol(part$contrasts)), 1), arm_value)), scale, tolerance
    )
  ))
}

sequence_checks <- function(part, find, scale) {
  found <- over_contrasts(part, function(i) {
    own <- find(part$contrasts[i, ])
    interval <- as_interval(own, part$bounds[i, ], sequence_reach(own))
    own$value <- interval[, "value"]
    cbind(interval[, c("lower", "upper"), drop = FALSE], sequence_p_value(own))
  })
  list("confidence sequence" = checked(found[, 1:2], scale), "confidence sequence's p-value" = absolutely(found[, 3]))
}

fit_of <- function(model) {
  prior <- model_prior(model)
  list(process = conditioned(prior, model$sample), tuned = model$tuned, fitted_means = model$fitted_means == 1)
}

# The joint model is given a continuous outcome without its block's level.
model_levels <- function(part, runs) block_levels(runs) * (part$binary == 0 && !is.null(part$model$point))

fit_checks <- function(part, model) {
  joint <- !is.null(model$point)
  # A binary outcome's sites move once more after the study's last step, so its fit is found less exactly.
  binary <- !is.null(model$sample$sites)
  delayedAssign("swept", swept_terms(model))
  delayedAssign("local", curvature(model))
  # The terms count as they did at the study's last sweep, which came before its last maximisation.
  joint_count <- function() sum(pinned_down(model, local)[local$free], given_or(model$mattering, swept$mattering))
  asked_for(
    part,
    "log posterior" = checked(log_posterior(model$point, model), length(model$sample$y)),
    "fit's shortfall" = absolutely(
      if (joint) promised_rise(model, local) else separate_shortfall(model), if (binary) 0.1 else 0.02
    ),
    "one more sweep" = absolutely(swept$v), "terms that matter" = checked(swept$mattering, 1),
    "effective hyperparameters" = absolutely(
      sum(if (joint) joint_count() else separate_count(model), !is.null(model$score)),
      if (joint && is.null(model$mattering)) 0.5 else 0.1 * binary
    )
  )
}

check_model <- function(part) {
  fit <- fit_of(part$model)
  process <- fit$process
  spread <- stats::sd(part$model$sample$y)
  everyone <- list(x = part$everyone$x, weights = given_or(part$everyone$weights, study_weights(part$weighting)))
  effect <- model_effects(fit, everyone, given_or(part$few, everyone))
  least <- vapply(seq_len(ncol(part$contrasts)), function(a) {
    own <- rows_of(part$runs, part$runs$arm == a)
    own$weight <- own$y * 0 + 1
    step <- if (spread > 0) min(diff(sort(unique(part$runs$y)))) else 0
    outcome <- list(kind = given_or(part$estimate, "mean"), horizon = part$horizon)
    max(unseen_variance(own, outcome), (step / length(own$y))^2)
  }, 0) * !(process$binary || is.null(part$model$tuned))
  gained <- linearised(process, everyone$x)$mean - linearised(process, part$everyone$within)$mean
  extrapolated <- drop(everyone$weights %*% gained)
  # What estimating the weights adds is known for the design's contrasts alone.
  find <- function(contrast) {
    found <- effect(contrast)
    if (found$variance < sum(contrast^2 * least)) {
      found[c("variance", "df")] <- list(sum(contrast^2 * least), length(part$runs$y) - length(least))
    }
    found$variance <- found$variance + sum(contrast * extrapolated)^2 / 4
    found$variance <- found$variance + sum(part$weight_variance[match(0, colSums(t(part$contrasts) != contrast), 0)])
    found
  }
  unit_intervals <- function() {
    fit$varied <- lapply(part$variations, function(own) {
      sample <- part$model$sample
      sample$sites <- own$sites
      list(times = own$times, process = conditioned(model_prior(part$model, own$times), sample))
    })
    over_contrasts(part, function(i) as_interval(unit_effect(fit, part$contrasts[i, ], part$some), part$bounds[i, ]))
  }
  converged_risks <- function() {
    converged <- part$model$sample
    converged$sites <- probit_sites(process$covariance, converged$y)
    linearised(conditioned(process$prior, converged), part$some)$mean
  }
  beyond <- if (is.null(part$model$tuned)) Inf else if (is.null(part$model$point)) 30 else 3
  scales <- part$standardise == 1
  delayedAssign("here", linearised(process, part$some))
  found <- asked_for(
    part,
    weights = checked(everyone$weights),
    "scaled covariates" = checked(standardised(part$runs$x, scales, part$basis, beyond, ranks = scales)),
    "outcomes less their sources' levels" = checked(part$runs$y - model_levels(part, part$runs), spread),
    "posterior means" = checked(here$mean, spread),
    "posterior variances" = checked(arm_variances(process, part$some) * here$gain^2),
    "unit effects' intervals" = checked(unit_intervals()[, c("lower", "upper")], spread),
    # The study stops propagating once no site moves by 0.002.
    "risks at converged sites" = absolutely(converged_risks(), 2e-3)
  )
  found <- c(found, fit_checks(part, part$model), effect_checks(part, find, spread))
  structure(found, condition = condition_of(process))
}

check_aipw <- function(part) {
  units <- part$runs
  known <- !is.na(units$y)
  levels <- model_levels(part, rows_of(units, known))
  part$model$sample$y <- units$y[known] - levels
  process <- fit_of(part$model)$process
  units$weight <- study_weights(part$weighting)
  units$chance <- if (part$own_rule == 1) units$probability[cbind(seq_along(known), units$arm)] else known * 0 + 1
  units$means <- linearised(process, part$points)$mean + block_levels(units)
  units$means[known, ] <- held_out_means(process, units$cluster[known]) + levels
  outcome <- list(
    kind = if (process$binary) "risk" else given_or(part$estimate, "mean"), horizon = part$horizon, range = part$range
  )
  among <- function(rows) efficient_aipw(rows_of(units, rows), sum(part$tuned), outcome, part$clustered == 1)
  find <- among(TRUE)
  spread <- stats::sd(units$y, na.rm = TRUE)
  subgroups <- function() {
    finds <- lapply(seq_len(max(units$subgroup)), function(g) among(units$subgroup == g))
    found <- lapply(seq_len(nrow(part$contrasts)), function(i) {
      do.call(rbind, lapply(finds, function(find) as_interval(find(part$contrasts[i, ]), part$bounds[i, ])))
    })
    interaction <- vapply(found, function(own) interaction_p_value(own[, "value"], own[, "se"]^2, own[, "df"]), 0)
    c(interval_checks(do.call(rbind, found), spread), list(interaction = absolutely(interaction)))
  }
  structure(condition = condition_of(process), c(
    effect_checks(part, find, spread),
    sequence_checks(part, find, spread), asked_for(part, "subgroups," = subgroups())
  ))
}

check_adaptive_aipw <- function(part) {
  known <- !is.na(part$runs$y)
  seen <- rows_of(part$runs, known)
  units <- scored_units(c(seen, list(e = seen$probability, decision = which(known), assigned = part$runs)))
  find <- function(contrast) adaptive_aipw(units, contrast, part$binary == 1)
  c(effect_checks(part, find, stats::sd(seen$y)), sequence_checks(part, find, stats::sd(seen$y)))
}

# An arm lags if it awaits a run from after its own last outcome, and from before another arm's.
an_arm_lags <- function(runs) {
  runs <- rows_of(runs, !is.na(runs$order))
  last <- stats::ave(ifelse(is.na(runs$y), -Inf, runs$order), runs$arm, FUN = max)
  any(runs$awaited == 1 & last < runs$order & runs$order < max(last, -Inf))
}

# A column for each level but the first, less its mean `among` some runs, so an arm's coefficient is its mean there.
centred_levels <- function(level, among = TRUE) {
  columns <- outer(level, sort(unique(level))[-1], `==`)
  sweep(columns, 2, if (any(among)) colMeans(columns[among, , drop = FALSE]) else 0)
}

check_least_squares <- function(part) {
  runs <- rows_of(part$runs, !is.na(part$runs$y))
  drift <- if (an_arm_lags(part$runs)) waves(runs$order, min(round(length(unique(runs$cluster)) / 20), 6))
  x <- cbind(standardised(runs$x), centred_levels(runs$block, runs$source == 0), centred_levels(runs$stratum), drift)
  if (!is.null(part$textbook) && ncol(x) == 0) {
    return(textbook_checks(part, with_tied_times(part$textbook)))
  }
  unseen <- part$binary / (tabulate(runs$arm, ncol(part$contrasts)) + 2)^2
  effect_checks(part, scale = stats::sd(runs$y), function(contrast) {
    found <- least_squares(x, runs$arm, runs$y, runs$cluster, contrast)
    found$variance <- found$variance + sum(contrast^2 * unseen)
    found
  })
}

# With nothing to adjust for, a count, a level or a time has its own usual analysis.
textbook_checks <- function(part, own) {
  found <- linearised_outcomes(own$estimate, own$values, own$arm, own$arm * 0 + 1, own$horizon, own$served)
  checks <- effect_checks(part, function(contrast) unadjusted(found, own$arm, contrast), stats::sd(found$pseudo))
  pair <- part$contrasts[1, own$arm] != 0
  if (own$estimate == "log-rank score" && sum(part$contrasts != 0) == 2) {
    treated <- part$contrasts[1, own$arm[pair]] > 0
    checks[["p-value"]] <- absolutely(log_rank_p_value(own$values[pair, , drop = FALSE], treated))
  }
  checks
}

with_tied_times <- function(part) {
  if (part$family == "time-to-event") part$values[, 1] <- tied_times(part$values[, 1], part$horizon)
  part
}

check_pseudo_outcomes <- function(part) {
  part <- with_tied_times(part)
  weight <- pseudo_weights(part$weighting, part$arm, part$assigns == 1)
  found <- lapply(split(seq_along(part$arm), part$group), function(own) {
    values <- part$values[own, , drop = FALSE]
    linearised_outcomes(part$estimate, values, part$arm[own], weight[own], part$horizon, part$served)$pseudo
  })
  list(values = checked(unsplit(found, part$group)))
}

check_history <- function(part) {
  features <- function(x) score_features(part$score, x)
  within <- function(values) apply(cbind(values), 2, function(column) column - stats::ave(column, part$group))
  past <- within(features(part$x))
  normal <- crossprod(past) + diag(part$score$penalty, ncol(past))
  found <- features(part$units) %*% solve(normal, crossprod(past, within(part$y)))
  structure(list("prognostic score" = checked(found)), condition = kappa(normal, exact = TRUE))
}

# The row for each cluster that the model is given.
check_clusters <- function(part) {
  weight <- study_weights(part$weighting)
  members <- rows_of(c(part$runs, list(weight = weight)), weight > 0)
  sums <- function(values) rowsum(values, members$cluster, reorder = FALSE, na.rm = TRUE)
  asked_for(
    part,
    covariates = checked(cbind(log(sums(members$y * 0 + 1)), sums(members$x) / sums(1 - is.na(members$x)))),
    outcomes = checked(sums(members$weight * members$y) / sums(members$weight)),
    weights = checked(rowsum(study_weights(part$population$weighting), part$population$cluster))
  )
}

check_holm <- function(part) {
  list("adjusted p-values" = absolutely(stats::p.adjust(part[["p"]], "holm", length(part[["p"]]))))
}

# The arm and latest outcome of each run that was assigned while all the compared arms were open. The journal's events
# are assignments (1), outcomes (2), exclusions (3), returns (4), and arms that open (5) and close (6).
check_units <- function(part) {
  log <- part$journal
  run <- log$row + part$size * (part$runs_each > 1) * (replace(log$arm, is.na(log$arm), 1) - 1)
  latest <- function(values, has, size = part$size * part$runs_each) replace(rep(NA_real_, size), run[has], values[has])
  opened <- max(c(rep(0, part$first_arms), which(log$event == 5))[part$compared])
  closed <- min(which(log$event == 6 & log$arm %in% part$compared), Inf)
  assigned <- latest(seq_along(log$event), log$event == 1)
  arm <- latest(log$arm, log$event <= 2 & !is.na(log$arm))
  outcome <- latest(log$outcome, log$event == 2)
  counts <- opened < assigned & assigned < closed & arm %in% part$compared & !is.na(outcome)
  out <- !counts %in% TRUE | latest(log$event, log$event %in% 3:4, part$size) %in% 3
  list(arms = absolutely(replace(arm, out, NA)), outcomes = checked(replace(outcome, out, NA)))
}
