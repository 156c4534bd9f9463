# Paired runs: a Gaussian process for every arm's outcome on every unit of a finite pool.
#
#   y(i, a) = mu_a + lambda_a G(i) + s_a H_a(i)
#
# `runs` has each one's `unit`, `arm` and `y`. A `surface` has the hyperparameters: the five parts' variances in G
# (`level`) and in each s_a H_a (`own`), `loading` for lambda, the `length`, each covariate's `relevance`, each numeric
# column's `curving`, and the outcomes' `scale`.

flat_variance <- 100

# Each varying column by its rank and by its value. A gap takes the median, and each pattern of gaps is a covariate.
pool_features <- function(x, covariate = seq_len(ncol(x))) {
  flags <- is.na(x)[, colSums(is.na(x)) > 0, drop = FALSE]
  columns <- c(asplit(x, 2), unique(lapply(asplit(flags + 0, 2), c)))
  distinct <- vapply(columns, function(column) length(unique(column[!is.na(column)])), 0)
  covariate <- c(covariate, max(covariate, 0) + seq_len(length(columns) - ncol(x)))[distinct > 1]
  covariate <- match(covariate, sort(unique(covariate)))
  count <- max(covariate, 1)
  form <- function(f) {
    found <- vapply(which(distinct > 1), function(j) {
      known <- sort(columns[[j]])
      v <- f(replace(c(columns[[j]]), is.na(columns[[j]]), known[length(known) %/% 2 + 1]))
      (v - mean(v)) / if (distinct[j] > 2) sqrt(mean((v - mean(v))^2)) else diff(range(v)) / 2
    }, numeric(nrow(x)))
    furthest <- max(256 / count, 2)
    sweep(pmin(pmax(found, -furthest), furthest), 2, sqrt(count) * pmin(tabulate(covariate)[covariate], 2), `/`)
  }
  numeric <- distinct[distinct > 1] > 2
  list(ranks = form(rank), values = form(identity), covariate = covariate, numeric = numeric, emphasis = 1)
}

# With one arm's outcomes as a further covariate, which is expected to matter much.
with_outcomes <- function(features, outcomes) {
  added <- pool_features(cbind(outcomes))
  count <- max(features$covariate, 0) + 1
  joined <- function(form) cbind(features[[form]] * sqrt(count - 1), added[[form]]) / sqrt(count)
  covariate <- c(features$covariate, added$covariate + count - 1)
  list(
    ranks = joined("ranks"), values = joined("values"), covariate = covariate,
    numeric = c(features$numeric, added$numeric), emphasis = ifelse(covariate == count, max(sqrt(count) / 2, 1), 1)
  )
}

# Each distinct set of units, a column of `sets`, has a level of its own: a covariate that has a value and no rank.
with_levels <- function(features, sets) {
  sets <- unique(sets[, colSums(sets) > 0, drop = FALSE], MARGIN = 2)
  if (!length(sets)) {
    return(features)
  }
  columns <- ncol(features$ranks) + seq_len(ncol(sets))
  for (column in columns) features <- with_outcomes(features, 1 * (seq_len(nrow(sets)) == 1))
  features$ranks[, columns] <- 0
  features$values[, columns] <- 4 * sets
  features$emphasis[columns] <- features$emphasis[max(columns)]
  features
}

outcome_table <- function(runs, size, arms) replace(matrix(NA_real_, size, arms), cbind(runs$unit, runs$arm), runs$y)

# An arm that was added for 90% of the pool, or for 1,000 units, is the `base`. It is a covariate, as is any arm that
# was added for every unit, and the other arms are `modelled` by their differences from it.
pool_arms <- function(part) {
  inside <- part$weights > 0
  counts <- colSums(!is.na(added_outcomes(part)) & inside)
  base <- if (max(counts) >= min(0.9 * sum(inside), 1000)) which.max(counts)
  given <- if (length(base)) sort(union(base, which(counts == sum(inside))), decreasing = TRUE)
  list(base = base, given = given, modelled = setdiff(seq_len(part$arms), given))
}

# The arms, with the covariates. Each arm's added units have a level, and in an estimate so have those `shut_out`.
pool_panel <- function(part) {
  weights <- part$weights / sum(part$weights)
  added <- added_outcomes(part)
  arms <- pool_arms(part)
  own <- function() {
    plain <- pool_features(part$x, given_or(part$factors, seq_len(ncol(part$x))))
    if (length(remote <- remoteness(part$x))) plain <- with_outcomes(plain, remote)
    if (diff(range(part$cost))) plain <- with_outcomes(plain, part$cost)
    picked <- !is.na(added[, arms$modelled, drop = FALSE]) & weights > 0
    plain <- Reduce(function(so_far, arm) with_outcomes(so_far, added[, arm]), arms$given, plain)
    with_levels(with_levels(plain, picked), cbind(seq_along(weights) %in% which(part$shut_out == 1)))
  }
  c(list(weights = weights, features = given_or(part$features, own())), arms)
}

# The runs as the model sees them, with its own numbers for the arms.
learned_from <- function(panel, runs) {
  if (length(panel$base)) {
    base <- rows_of(runs, runs$arm == panel$base)
    runs$y <- runs$y - base$y[match(runs$unit, base$unit)]
  }
  runs$arm <- match(runs$arm, panel$modelled)
  rows_of(runs, !is.na(runs$arm) & !is.na(runs$y))
}

# `shared(i, j)` gives the smooth, linear and curved kernels between units. `diagonal` has all five parts' variances
# at each unit: those three, the unit's own, and its own that grows with its numeric values.
pool_prior <- function(features, surface) {
  numeric <- features$numeric == 1
  count <- max(features$covariate, 1)
  relevance <- surface$relevance[features$covariate] * features$emphasis
  u <- sweep(features$ranks, 2, relevance / surface$length, `*`)
  z <- sweep(features$values, 2, relevance, `*`)
  share <- 0.5 + features$ranks[, numeric, drop = FALSE] * sqrt(count / 12)
  wave <- function(k) sweep(cos(pi * k * share), 2, 2 * surface$curving / k / sqrt(count), `*`)
  w <- do.call(cbind, c(list(u[, 0]), lapply(seq_len(min(8, 128 %/% max(sum(numeric), 1)))[-1], wave)))
  list(
    shared = function(i, j) {
      inner <- function(m) tcrossprod(m[i, , drop = FALSE], m[j, , drop = FALSE])
      list(1 / sqrt(1 + outer(rowSums(u^2)[i], rowSums(u^2)[j], `+`) - 2 * inner(u)), inner(z), inner(w))
    },
    diagonal = cbind(1, rowSums(z^2), rowSums(w^2), 1, drop(z^2 %*% numeric)),
    couplings = lapply(1:5, function(p) {
      surface$level[p] * tcrossprod(surface$loading) + diag(surface$own[p, ], length(surface$loading))
    })
  )
}

# The covariance of `runs` with sum_a contrast_a y(j, a), for each of the `units` j.
with_units <- function(prior, runs, units, contrast) {
  own <- lapply(4:5, function(p) outer(runs$unit, units, `==`) * prior$diagonal[runs$unit, p])
  sizes <- lapply(prior$couplings, function(coupling) drop(coupling %*% contrast)[runs$arm])
  total(Map(`*`, c(prior$shared(runs$unit, units), own), sizes)) + flat_variance * contrast[runs$arm]
}

run_covariance <- function(prior, runs) {
  arms <- diag(nrow(prior$couplings[[1]]))
  found <- matrix(0, length(runs$unit), length(runs$unit))
  for (a in unique(runs$arm)) found[, runs$arm == a] <- with_units(prior, runs, runs$unit[runs$arm == a], arms[a, ])
  found + diag(1e-12 * diag(found), nrow(found))
}

# Each part's covariance between these `units` and its mean over the pool. A `frame` of units, each with a `mass`,
# stands for the pool in the parts that units share.
pool_sums <- function(prior, units, weights, frame) {
  summed <- function(some) do.call(cbind, lapply(prior$shared(c(some), frame$units), `%*%`, frame$mass))
  cbind(in_blocks(cbind(units), summed), prior$diagonal[units, 4:5, drop = FALSE] * weights[units])
}

whole_pool <- function(weights) list(units = seq_along(weights), mass = weights)

# The covariance of runs under `arm`, whose units have these `sums`, with each arm's mean over the pool.
with_pool_means <- function(prior, sums, arm) {
  parts <- lapply(1:5, function(p) sums[, p] * prior$couplings[[p]][arm, , drop = FALSE])
  total(parts) + flat_variance * diag(nrow(prior$couplings[[1]]))[arm, , drop = FALSE]
}

# The outcomes are centred on their arms' means. An arm without runs takes the mean of all.
pool_posterior <- function(panel, surface, runs) {
  prior <- pool_prior(panel$features, surface)
  centres <- vapply(seq_along(panel$modelled), function(a) mean(runs$y[runs$arm == a | !a %in% runs$arm]), 0)
  factor <- chol(run_covariance(prior, runs))
  dual <- backsolve(factor, backsolve(factor, runs$y - centres[runs$arm], transpose = TRUE))
  list(prior = prior, runs = runs, centres = centres, factor = factor, dual = dual, surface = surface)
}

unit_predictions <- function(fit, contrast) {
  moved <- function(units) crossprod(with_units(fit$prior, fit$runs, c(units), contrast), fit$dual)
  sum(contrast * fit$centres) + drop(in_blocks(cbind(seq_len(nrow(fit$prior$diagonal))), moved))
}

# The posterior variance of a contrast's mean over the pool, in units of the scale, as a function of the contrast. A
# frame counts each of its units' own posterior variance too often, and that excess is taken off.
pool_variance <- function(fit, weights, frame) {
  prior <- fit$prior
  seen <- whiten(fit, with_pool_means(prior, pool_sums(prior, fit$runs$unit, weights, frame), fit$runs$arm))
  parts <- drop(frame$mass %*% pool_sums(prior, frame$units, weights, frame))
  excess <- frame$mass * (frame$mass - weights[frame$units])
  function(contrast) {
    sizes <- vapply(prior$couplings, function(coupling) drop(contrast %*% coupling %*% contrast), 0)
    flat <- flat_variance * sum(contrast^2)
    known <- colSums(whiten(fit, with_units(prior, fit$runs, frame$units, contrast))^2)
    each <- prior$diagonal[frame$units, 1:3, drop = FALSE] %*% sizes[1:3] + flat - known
    max(sum(parts * sizes) + flat - sum((seen %*% contrast)^2) - sum(excess * each), 0)
  }
}

# Satterthwaite's degrees of freedom for a sum of n squares, and at most n - 1.
squares_df <- function(squares) {
  shares <- squares / max(sum(squares), 1e-100)
  max(min(2 / max(sum(shares^2) - 1 / length(shares), 1e-100), length(shares) - 1), 1)
}

# The rule of three, for whole numbers that have seldom differed. `left` is the weight of the units that are not known.
unseen_share <- function(step, left, count) (step * 1.5 * left / max(count, 1))^2

# The model's estimate of a contrast's mean over the pool. Its variance is widened by the errors of leaving out each
# unit, which count by the coefficients with which the unit predicts runs that were not made, and for the fit.
pool_effects <- function(fit, weights, frame, step, chosen) {
  runs <- fit$runs
  inverse <- chol2inv(fit$factor)
  cross <- with_pool_means(fit$prior, pool_sums(fit$prior, runs$unit, weights, whole_pool(weights)), runs$arm)
  variance_of <- pool_variance(fit, weights, frame)
  count <- max(min(length(unique(runs$unit)), chosen), 1)
  tuning <- 1 + 12 / count + 2 * min(sum(fit$surface$moved^2) / count, 1)
  function(contrast) {
    predicting <- drop(backsolve(fit$factor, whiten(fit, cross %*% contrast))) - weights[runs$unit] * contrast[runs$arm]
    spread <- solve(inverse * outer(runs$unit, runs$unit, `==`), predicting, tol = 0)
    squares <- rowsum(spread * fit$dual, runs$unit)^2
    surprise <- sum(squares) / max(sum(spread * predicting) * fit$surface$scale^2, 1e-100)
    variance <- variance_of(contrast) * fit$surface$scale^2 * max(surprise, 1) * tuning
    complete <- tabulate(runs$unit[contrast[runs$arm] != 0], length(weights)) == sum(contrast != 0)
    list(
      value = sum(contrast * fit$centres) + sum(fit$dual * cross %*% contrast),
      variance = max(variance, unseen_share(step, sum(weights[!complete]), count)),
      df = min(squares_df(squares), max(count - 1, 1)),
      rounding = 1e-14 * flat_variance / max(variance_of(contrast), 1e-300)
    )
  }
}

# Eq. 9: how far each frame unit's `wanted` runs would cut the summed variance of the `contrasts`, after those `made`.
pool_gains <- function(prior, made, weights, frame, contrasts, wanted) {
  arms <- diag(ncol(contrasts))
  sums <- pool_sums(prior, frame$units, weights, frame)
  targets <- lapply(seq_len(ncol(arms)), function(a) with_pool_means(prior, sums, sums[, 1] * 0 + a) %*% t(contrasts))
  seen <- lapply(targets, function(target) matrix(0, 0, nrow(target)))
  if (length(made$unit)) {
    fit <- list(factor = chol(run_covariance(prior, made)))
    known <- whiten(fit, with_pool_means(prior, pool_sums(prior, made$unit, weights, frame), made$arm) %*% t(contrasts))
    seen <- lapply(asplit(arms, 1), function(arm) whiten(fit, with_units(prior, made, frame$units, c(arm))))
    targets <- Map(function(target, own) target - crossprod(own, known), targets, seen)
  }
  found <- vapply(seq_along(frame$units), function(i) {
    own <- which(wanted[i, ])
    if (!length(own)) {
      return(c(0, Inf))
    }
    within <- total(Map(`*`, prior$couplings, prior$diagonal[frame$units[i], ])) + (flat_variance + 1e-10) * arms
    explained <- do.call(cbind, lapply(seen[own], function(v) v[, i, drop = FALSE]))
    within <- within[own, own, drop = FALSE] - crossprod(explained)
    target <- do.call(rbind, lapply(targets[own], function(own) own[i, ]))
    inverse <- solve(within, tol = 0)
    c(sum(target * inverse %*% target), 1 / max(diag(inverse)))
  }, c(0, 0))
  # What is left of a variance is a difference between numbers as large as the flat one, so rounding can tell.
  structure(found[1, ], rounding = 1e-13 * flat_variance / min(found[2, ]))
}
