# Recomputes a study's numbers and compares them. `ace_validate()` and `ace validate` both end here.
#
# ace_py/study/crosscheck.py writes the case. Each of its parts has inputs, and in `ours` the numbers to check.

read_case <- function(folder) {
  numbers <- file(file.path(folder, "numbers"), "rb")
  on.exit(close(numbers))
  take <- function(...) { # The case calls this.
    values <- readBin(numbers, "double", prod(...), endian = "little")
    if (...length() == 2) matrix(values, ..1, ..2) else values
  }
  source(file.path(folder, "case.R"), local = TRUE)$value
}

# A difference is measured against the largest of R's values, or against `scale` if that is larger.
checked <- function(value, scale = 0, tolerance = 0) list(value = value, scale = scale, tolerance = tolerance)

over_contrasts <- function(part, f) do.call(rbind, lapply(seq_len(nrow(part$contrasts)), f))

effect_checks <- function(part, find, scale) {
  found <- over_contrasts(part, function(i) as_interval(find(part$contrasts[i, ], i), part$bounds[i, ]))
  list(
    estimate = checked(found[, "value"], scale), "standard error" = checked(found[, "se"], 1e-6 * scale),
    interval = checked(found[, c("lower", "upper")], scale)
  )
}

fit_of <- function(model) {
  prior <- model_prior(model)
  list(process = conditioned(prior, model$sample), tuned = model$tuned, fitted_means = model$fitted_means == 1)
}

recompute <- list(
  model = function(part) {
    fit <- fit_of(part$model)
    process <- fit$process
    fit$varied <- lapply(part$variations, function(own) {
      sample <- part$model$sample
      sample$sites <- own$sites
      list(times = own$times, process = conditioned(model_prior(part$model, own$times), sample))
    })
    here <- linearised(process, part$some)
    spread <- stats::sd(part$model$sample$y)
    units <- over_contrasts(part, function(i) {
      as_interval(unit_effect(fit, part$contrasts[i, ], part$some), part$bounds[i, ])
    })
    effect <- function(contrast, i) {
      found <- model_effect(fit, contrast, part$everyone, part$few)
      found$variance <- found$variance + part$weight_variance[i]
      found
    }
    found <- c(
      list(
        "scaled covariates" = checked(standardised(part$x, part$standardise == 1)[part$rows, ]),
        "posterior means" = checked(here$mean, spread),
        "posterior variances" = checked(arm_variances(process, part$some) * here$gain^2),
        "unit effects' intervals" = checked(units[, c("lower", "upper")], spread)
      ),
      effect_checks(part, effect, spread)
    )
    if (!is.null(part$model$point)) {
      found[["log posterior"]] <- checked(log_posterior(part$model$point, part$model), length(process$y))
    }
    if ("risks at converged sites" %in% names(part$ours)) {
      # The study stops propagating once no site moves by 0.002, so this is the one number that is not exact.
      converged <- part$model$sample
      converged$sites <- probit_sites(process$covariance, converged$y)
      risks <- linearised(conditioned(process$prior, converged), part$some)$mean
      found[["risks at converged sites"]] <- checked(risks, 1, 2e-3)
    }
    structure(found, condition = condition_of(process))
  },
  scores = function(part) {
    process <- fit_of(part$model)$process
    e <- part[["e"]]
    bonus <- part[["c"]] * sqrt(log(part$step))
    by_arm <- function(values) if (is.null(e) || ncol(values) == 1) values else cbind(expected_score(values, e))
    found <- process_scores(part$method, process, part$later, part$pending, part$x, part$target, e, bonus, part$sign)
    # Eq. 9 squares a covariance that is what is left of n far larger prior ones, and so keeps their rounding errors.
    rounding <- .Machine$double.eps * max(process$covariance) * sqrt(length(process$y))
    lost <- if (part$method %in% c("ace", "imse")) 2 * rounding / sqrt(max(found) * min(process$noise))
    scores <- checked(by_arm(found) / by_arm(part$cost), 0, lost)
    structure(list("next decision" = scores), condition = condition_of(process))
  },
  aipw = function(part) {
    process <- fit_of(part$model)$process
    units <- part$units
    units$means <- linearised(process, part$points)$mean + period_levels(units)
    used <- part$place > 0
    units$means[used, ] <- (held_out_means(process, part$fitted_cluster) + part$levels)[part$place[used], ]
    found <- lapply(asplit(part$contrasts, 1), function(contrast) {
      efficient_aipw(units, c(contrast), sum(part$tuned), process$binary)
    })
    spread <- stats::sd(units$y, na.rm = TRUE)
    sequence <- over_contrasts(part, function(i) as_interval(found[[i]], part$bounds[i, ], sequence_reach(found[[i]])))
    structure(condition = condition_of(process), c(
      effect_checks(part, function(contrast, i) found[[i]], spread),
      list("confidence sequence" = checked(sequence[, c("lower", "upper")], spread))
    ))
  },
  "adaptive aipw" = function(part) {
    effect_checks(part, scale = stats::sd(part$y), function(contrast, i) {
      adaptive_aipw(part$arm, part$y, part$e, contrast, part$binary)
    })
  },
  "pseudo-outcomes" = function(part) {
    found <- lapply(split(seq_along(part$arm), part$group), function(own) {
      values <- part$values[own, , drop = FALSE]
      linearised_outcomes(part$estimate, values, part$arm[own], part$weight[own], part$horizon, part$served)
    })
    c(
      list(values = checked(unsplit(lapply(found, `[[`, "pseudo"), part$group))),
      if ("interval" %in% names(part$ours)) {
        own <- found[[1]]
        effect_checks(part, function(contrast, i) unadjusted(own, part$arm, contrast), stats::sd(own$pseudo))
      }
    )
  },
  history = function(part) {
    features <- function(x) score_features(part$score, x)
    within <- function(values) apply(cbind(values), 2, function(column) column - stats::ave(column, part$group))
    past <- within(features(part$x))
    normal <- crossprod(past) + diag(part$score$penalty, ncol(past))
    found <- features(part$units) %*% solve(normal, crossprod(past, within(part$y)))
    structure(list("prognostic score" = checked(found)), condition = kappa(normal, exact = TRUE))
  },
  "least squares" = function(part) {
    x <- cbind(standardised(part$x), part$levels)
    unseen <- part$binary / (tabulate(part$arm, ncol(part$contrasts)) + 2)^2
    effect_checks(part, scale = stats::sd(part$y), function(contrast, i) {
      found <- least_squares(x, part$arm, part$y, part$cluster, contrast)
      found$variance <- found$variance + sum(contrast^2 * unseen)
      found
    })
  }
)

# The tolerance is 1e-8, plus what a solve can lose: the machine's precision times the condition number.
compare_part <- function(name, part) {
  theirs <- recompute[[part$kind]](part)
  rounding <- 1e-8 + .Machine$double.eps * sum(attr(theirs, "condition"))
  do.call(rbind, lapply(names(part$ours), function(quantity) {
    ours <- c(part$ours[[quantity]])
    check <- theirs[[quantity]]
    value <- c(check$value)
    gap <- if (length(ours) == length(value)) max(0, abs(ours - value)[ours != value]) else Inf
    difference <- gap / max(abs(value[is.finite(value)]), check$scale, 1e-300, na.rm = TRUE)
    tolerance <- rounding + sum(check$tolerance)
    data.frame(quantity = paste0(name, ": ", quantity), difference, tolerance, agrees = isTRUE(difference <= tolerance))
  }))
}

validate_case <- function(folder) {
  case <- read_case(folder)
  `row.names<-`(do.call(rbind, Map(compare_part, names(case), case)), NULL)
}
