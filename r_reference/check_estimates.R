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

effect_checks <- function(part, find, scale, tolerance = 0, wilson = FALSE) {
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
    if (wilson) {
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
  # What estimating the weights adds is known for the design's contrasts alone.
  find <- function(contrast) {
    found <- effect(contrast)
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
  levelled <- function() {
    units <- list(y = part$responses, arm = process$arm, period = part$model$sample$source)
    if (process$binary) units$y else units$y - period_levels(units)
  }
  beyond <- if (is.null(part$model$tuned)) Inf else if (is.null(part$model$point)) 30 else 3
  delayedAssign("here", linearised(process, part$some))
  found <- asked_for(
    part,
    weights = checked(everyone$weights),
    "scaled covariates" = checked(standardised(part$x, part$standardise == 1, beyond = beyond)[part$rows, ]),
    "outcomes less their sources' levels" = checked(levelled(), spread),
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
  process <- fit_of(part$model)$process
  units <- part$units
  units$weight <- given_or(units$weight, study_weights(part$weighting))
  units$means <- linearised(process, part$points)$mean + period_levels(units)
  used <- part$place > 0
  units$means[used, ] <- (held_out_means(process, part$fitted_cluster) + part$levels)[part$place[used], ]
  outcome <- list(
    kind = if (process$binary) "risk" else given_or(part$estimate, "mean"), horizon = part$horizon, range = part$range
  )
  among <- function(rows) efficient_aipw(rows_of(units, rows), sum(part$tuned), outcome, anyDuplicated(units$cluster))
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
    effect_checks(part, find, spread, wilson = outcome$kind %in% c("risk", "rate", "restricted mean", "survival")),
    sequence_checks(part, find, spread), asked_for(part, "subgroups," = subgroups())
  ))
}

check_adaptive_aipw <- function(part) {
  units <- scored_units(part)
  find <- function(contrast) adaptive_aipw(units, contrast, part$binary == 1)
  c(effect_checks(part, find, stats::sd(part$y)), sequence_checks(part, find, stats::sd(part$y)))
}

check_least_squares <- function(part) {
  # While outcomes are awaited, the arms' units may be of different times, so the regression follows any drift.
  drift <- if (isTRUE(part$awaits == 1)) waves(part$order, min(round(length(unique(part$cluster)) / 20), 6))
  x <- cbind(standardised(part$x), part$levels, drift)
  unseen <- part$binary / (tabulate(part$arm, ncol(part$contrasts)) + 2)^2
  effect_checks(part, scale = stats::sd(part$y), function(contrast) {
    found <- least_squares(x, part$arm, part$y, part$cluster, contrast)
    found$variance <- found$variance + sum(contrast^2 * unseen)
    found
  })
}

check_pseudo_outcomes <- function(part) {
  weight <- pseudo_weights(part$weighting, part$arm, part$assigns == 1)
  if (isTRUE(part$family == "time-to-event")) part$values[, 1] <- tied_times(part$values[, 1], part$horizon)
  found <- lapply(split(seq_along(part$arm), part$group), function(own) {
    values <- part$values[own, , drop = FALSE]
    linearised_outcomes(part$estimate, values, part$arm[own], weight[own], part$horizon, part$served)
  })
  log_rank <- function(i) {
    pair <- part$contrasts[i, part$arm] != 0
    log_rank_p_value(part$values[pair, , drop = FALSE], part$contrasts[i, part$arm[pair]] > 0)
  }
  c(
    list(values = checked(unsplit(lapply(found, `[[`, "pseudo"), part$group))),
    asked_for(part, "log-rank p-value" = absolutely(over_contrasts(part, log_rank))),
    if ("interval" %in% names(part$ours)) {
      effect_checks(part, function(contrast) unadjusted(found[[1]], part$arm, contrast), stats::sd(found[[1]]$pseudo))
    }
  )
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
  members <- rows_of(list(x = part$x, y = part$y, cluster = part$cluster, weight = weight), weight > 0)
  sums <- function(values) rowsum(values, members$cluster, na.rm = TRUE)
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

# Each unit's latest arm and outcome, from the journal's assignments (1), outcomes (2), exclusions (3) and returns (4).
check_units <- function(part) {
  latest <- function(values, has) replace(rep(NA_real_, part$size), part$row[has], values[has])
  outcome <- latest(part$outcome, part$event == 2)
  outcome[latest(part$event, part$event >= 3) %in% 3] <- NA
  arm <- replace(latest(part$arm, !is.na(part$arm)), is.na(outcome), NA)
  list(arms = absolutely(arm), outcomes = checked(outcome))
}
