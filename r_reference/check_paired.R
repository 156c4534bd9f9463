# The checks of a study of paired runs. `part$runs` has every run, with an outcome `y` or NA. `part$draws` has the
# units that were drawn from the whole pool, and `part$excluded` counts the units that the pool has since lost.

told_runs <- function(part) rows_of(part$runs, !is.na(part$runs$y))

added_outcomes <- function(part) {
  outcome_table(rows_of(part$runs, part$runs$added == 1), length(part$weights), part$arms)
}

unit_values <- function(outcomes, contrast) drop(outcomes[, contrast != 0, drop = FALSE] %*% contrast[contrast != 0])

# `figures(contrast, values)` is given each unit's own contrast, or NA. Once all are known, their mean is exact.
# `check` is the caller, which is asked again about the study without the runs that were added late.
over_pool_checks <- function(part, check, figures, condition = 0) {
  weights <- part$weights / sum(part$weights)
  outcomes <- outcome_table(part$runs, length(weights), part$arms)
  late <- late_runs(part)
  earlier <- if (length(late)) attr(check(replace(part, names(part$without_late), part$without_late)), "plain")
  find <- function(contrast) {
    values <- unit_values(outcomes, contrast)
    exact <- sum((weights * values)[weights > 0])
    found <- if (is.na(exact)) figures(contrast, values) else list(value = exact, variance = 1e-300, df = Inf)
    if (is.na(exact)) found$variance <- found$variance + sum(contrast)^2 * base_gaps(part, outcomes, weights)
    if (is.na(exact) && is.finite(found$variance) && length(known <- values[!is.na(values)])) {
      unknown <- weights * is.na(values)
      if (length(late)) {
        other <- earlier(contrast)
        excess <- (mean(late) * (found$value - other$value))^2 + mean(late) * max(other$variance - found$variance, 0)
        found$variance <- found$variance + min(excess, (sum(unknown) * diff(range(known)))^2)
      }
      found$variance <- found$variance + mean((known - mean(known))^2) * (2 * sum(unknown * part$lacking))^2
    }
    found
  }
  rounding <- max(over_contrasts(part, function(i) sum(find(part$contrasts[i, ])$rounding)))
  checks <- effect_checks(part, find, stats::sd(outcomes, na.rm = TRUE), min(rounding, 1e-3))
  plain <- function(contrast) figures(contrast, unit_values(outcomes, contrast))
  structure(checks, condition = condition, plain = plain)
}

# A variance for the units that lack the base's run. They cancel from a difference, but not from an arm's own mean.
base_gaps <- function(part, outcomes, weights) {
  if (!length(arm <- pool_arms(part)$base)) {
    return(0)
  }
  base <- outcomes[, arm]
  filled <- base[is.na(added_outcomes(part)[, arm]) & !is.na(base)]
  shift <- if (length(filled)) mean(filled) - mean(base, na.rm = TRUE) else 0
  gaps <- weights[is.na(base)]
  spread <- mean((base - mean(base, na.rm = TRUE))^2, na.rm = TRUE)
  spread * sum(gaps^2) + (4 * spread + shift^2) * sum(gaps)^2
}

# For each run that was added late for a unit that the study never chose, the share of its own runs before it.
late_runs <- function(part) {
  runs <- told_runs(part)
  own <- runs$added == 0
  before <- cumsum(own) / max(sum(own), 1)
  before[before > 0 & !runs$unit %in% runs$unit[own] & runs$arm %in% pool_arms(part)$modelled]
}

# What each unit's outcomes are known to be apart from the model: the base's in every modelled arm, or else its mean.
known_outcomes <- function(outcomes, panel) {
  if (!length(panel$base)) {
    return(replace(outcomes, TRUE, 0))
  }
  base <- outcomes[, panel$base]
  outcomes[, c(panel$base, panel$modelled)] <- replace(base, is.na(base), mean(base, na.rm = TRUE))
  replace(outcomes, is.na(outcomes), 0)
}

check_pool_model <- function(part) {
  panel <- pool_panel(part)
  weights <- panel$weights
  runs <- learned_from(panel, told_runs(part))
  fit <- if (length(runs$y)) pool_posterior(panel, part$surface, runs)
  chosen <- unique(with(told_runs(part), unit[added == 0]))
  frame <- given_or(part$frame, whole_pool(weights))
  effect <- if (length(fit)) pool_effects(fit, weights, frame, part$step, length(chosen))
  outcomes <- outcome_table(part$runs, length(weights), part$arms)
  offsets <- drop(weights %*% known_outcomes(outcomes, panel))
  figures <- function(contrast, values) {
    own <- contrast[panel$modelled]
    found <- if (any(own != 0)) effect(own) else list(value = 0, variance = 0, df = Inf)
    if (any(own != 0)) {
      dearest <- runs$unit[which.max(part$cost[runs$unit])]
      predicted <- unit_predictions(own, fit = fit)
      beyond <- part$cost > part$cost[dearest]
      found$variance <- found$variance + (sum((weights * (predicted - predicted[dearest]))[beyond]) / 2)^2
      late <- c(lapply(part$starts, function(start) seq_along(weights) >= start), list(part$shut_out == 1))
      wanted <- function(own) min(5, floor(20 * sum(weights[own]) + 1e-9), sum(weights[own] > 0))
      unexplored <- any(vapply(late, function(own) sum(own[chosen]) < wanted(own), TRUE))
      if (unexplored || any(tabulate(runs$arm, length(own))[own != 0] < 5)) found$variance <- Inf
    }
    replace(found, "value", found$value + sum(contrast * offsets))
  }
  predictions <- function() apply(diag(length(panel$modelled)), 1, unit_predictions, fit = fit)[part$some, ]
  condition <- if (length(fit)) condition_of(fit) else 0
  checks <- over_pool_checks(part, check_pool_model, figures)
  structure(condition = condition, plain = attr(checks, "plain"), c(checks, asked_for(
    part,
    ranks = absolutely(panel$features$ranks[part$some, ]), values = checked(panel$features$values[part$some, ]),
    "posterior means" = checked(predictions(), stats::sd(runs$y))
  )))
}

# The paired t interval on the units that were drawn, with the correction for a finite pool.
check_paired_t <- function(part) {
  weights <- part$weights / sum(part$weights)
  drawn <- seq_along(weights) %in% part$draws$unit
  complete <- stats::complete.cases(outcome_table(part$runs, length(weights), part$arms))
  outside <- stats::complete.cases(added_outcomes(part)) | complete & !drawn
  over_pool_checks(part, check_paired_t, function(contrast, values) {
    known <- !is.na(values)
    offsets <- drop(known_outcomes(added_outcomes(part), pool_arms(part)) %*% contrast)
    values <- values - offsets
    sample <- values[known & drawn & !outside]
    share <- sum(weights[!outside])
    variance <- stats::var(sample) * (1 / length(sample) - 1 / sum(weights[!outside] > 0)) * share^2
    list(
      value = sum(weights * offsets, (weights * values)[outside]) + share * mean(sample),
      df = max(length(sample) - 1, 1),
      variance = max(variance, unseen_share(part$step, sum(weights[!known]), sum(known)))
    )
  })
}

# Des Raj's estimator, on what the model failed to predict of each draw. The model of a draw has the units from before
# the last time that the runs doubled, and `part$surfaces` has its hyperparameters by their number.
check_drawn_units <- function(part) {
  panel <- pool_panel(part)
  weights <- panel$weights
  draws <- part$draws
  before <- (seq_along(draws$unit) - 1) * part$arms
  sizes <- unique(ifelse(before < 16, 0, 2^floor(log2(before))) %/% part$arms)
  stage <- sizes[findInterval(seq_along(before) - 1, sizes)]
  later <- function(size) draws$unit[seq_along(stage) > size]
  told <- told_runs(part)
  fits <- lapply(unique(stage), function(size) {
    runs <- learned_from(panel, rows_of(told, !told$unit %in% later(size) | told$added == 1))
    if (length(runs$y) >= 8) pool_posterior(panel, part$surfaces[[as.character(size)]], runs)
  })
  figures <- function(contrast, values) {
    known <- !is.na(values)
    own <- contrast[panel$modelled]
    terms <- unlist(Map(size = unique(stage), fit = fits, function(size, fit) {
      guess <- drop(known_outcomes(added_outcomes(part), panel) %*% contrast)
      if (length(fit) && any(own != 0)) guess <- guess + unit_predictions(fit, own)
      given <- !is.na(unit_values(added_outcomes(part), contrast))
      guess <- ifelse(given | known & !seq_along(known) %in% later(size), values, guess)
      errors <- ifelse(weights > 0, weights * (values - guess), 0)
      vapply(which(stage == size), function(k) {
        earlier <- draws$unit[seq_len(k - 1)]
        sum(weights * guess, errors[earlier], na.rm = TRUE) + errors[draws$unit[k]] / draws$chance[k]
      }, 0)
    }))
    told <- which((known | weights == 0)[draws$unit])
    left <- sum(weights > 0) + part$excluded - told + 1
    shares <- proportions(sqrt(pmin(told / 16, 1)) / (left * pmax(left - 1, 1e-100)))
    value <- sum(shares * terms[told])
    squares <- (shares * (terms[told] - value))^2 / pmax(1 - shares, 1e-100)
    variance <- max(sum(squares), unseen_share(part$step, sum(weights[!known]), sum(known)))
    list(value = value, variance = if (sum(known[draws$unit]) < 5) Inf else variance, df = squares_df(squares))
  }
  over_pool_checks(part, check_drawn_units, figures, max(0, vapply(Filter(length, fits), condition_of, 0)))
}

# A decision is one run. The arms that the last one could have had come next; after them, a unit is chosen or drawn.
check_paired_choice <- function(part) {
  runs <- part$runs
  unmade <- replace(outer(part$offered == 1, part$open == 1, `&`), cbind(runs$unit, runs$arm), FALSE)
  owed <- if (length(part$last)) unmade[part$last$unit, ] & part$last$probability > 0
  if (any(owed)) {
    return(list(unit = absolutely(part$last$unit), chances = absolutely(proportions(owed + 0))))
  }
  panel <- pool_panel(part)
  contrasts <- part$contrasts[, panel$modelled, drop = FALSE]
  price <- outer((part$cost + mean(part$cost) / 2) * part$has_costs, part$arm_cost, `+`)
  delayedAssign("prior", pool_prior(panel$features, part$surface))
  if (part$method == "ace") {
    return(best_gain_checks(part, panel, prior, contrasts, unmade, price))
  }
  sizes <- rowSums(unmade) > 0
  if (part$method == "sampling") { # By the weight, and the spread that no other unit's runs can explain.
    own <- vapply(prior$couplings[4:5], function(coupling) sum(contrasts %*% coupling * contrasts), 0)
    sizes <- sizes * panel$weights * sqrt(drop(prior$diagonal[, 4:5] %*% own) / pmax(rowSums(price * unmade), 1e-10))
  }
  unit <- drawn_arm(sizes / sum(sizes), uniform_draws(part$text))
  list(
    unit = absolutely(unit), "unit's chance" = checked(sizes[unit] / sum(sizes)),
    chances = absolutely(proportions(unmade[unit, ] + 0))
  )
}

# `part$shake` has the seeded factors, within about 1% of 1, by which the study parts near equals.
best_gain_checks <- function(part, panel, prior, contrasts, unmade, price) {
  runs <- part$runs
  frame <- given_or(part$frame, list(units = part$candidates, mass = panel$weights[part$candidates]))
  wanted <- sweep(unmade, 2, seq_len(part$arms) %in% panel$modelled[colSums(contrasts != 0) > 0], `&`)
  if (length(panel$base)) { # A difference needs the base's run too.
    wanted[runs$unit[runs$failed == 1 & runs$arm == panel$base], ] <- FALSE
    wanted[, panel$base] <- unmade[, panel$base] & rowSums(wanted) > 0
  }
  made <- rows_of(runs, (!is.na(runs$y) | runs$awaited == 1) & runs$arm %in% panel$modelled)
  made$arm <- match(made$arm, panel$modelled)
  gains <- pool_gains(prior, made, panel$weights, frame, contrasts, wanted[frame$units, panel$modelled, drop = FALSE])
  tolerance <- min(attr(gains, "rounding"), 0.01)
  usable <- rowSums(wanted)[frame$units] > 0
  scores <- (c(gains) / pmax(rowSums(price * wanted), 1e-10)[frame$units] * part$shake)[usable]
  list(
    gains = checked(scores, 0, tolerance), chances = absolutely(proportions(wanted[part$chosen, ] + 0)),
    choice = absolutely(1 - scores[match(part$chosen, frame$units[usable])] / max(scores), tolerance)
  )
}
