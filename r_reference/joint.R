# The two models' priors, and the fit of the default one. See docs/specification/model.md.

# A value that lies z robust standard deviations further than `beyond` of them from the median is brought back to
# log(1 + log(1 + z)) further. The median and the spread are those of the distinct values of `basis`.
compressed <- function(values, basis, beyond) {
  distinct <- distinct_of(basis)
  if (length(distinct) <= 2) {
    return(values)
  }
  spread <- stats::IQR(distinct) / 1.349
  away <- values - stats::median(distinct)
  z <- pmax(abs(away) / spread - beyond, 0)
  ifelse(z > 0, stats::median(distinct) + sign(away) * spread * (beyond + log1p(log1p(z))), values)
}

distinct_of <- function(basis) unique(stats::na.omit(basis[seq(1, length(basis), max(length(basis) %/% 10000, 1))]))

smooth_rank <- function(values, basis) {
  q <- stats::quantile(distinct_of(basis), (1:10 - 0.5) / 10, names = FALSE)
  steps <- total(lapply(2:9, function(k) atan(2 * (values - q[k]) / (q[k + 1] - q[k - 1]))))
  replace(steps / 6, is.na(values), 0)
}

# The log of each unit's mean squared standard score, where that is over 1. It is NULL unless `basis` has over 300
# columns, or five indicators of levels that hold under 2% of the units.
remoteness <- function(x, basis = x) {
  is_rare <- function(own) all(own %in% c(0, 1, NA)) && 1 %in% own && mean(own %in% 1) < 0.02
  variance <- colMeans(scale(basis, scale = FALSE)^2, na.rm = TRUE)
  varies <- apply(basis, 2, function(own) length(unique(stats::na.omit(own))) > 1)
  of <- function(units) {
    squares <- sweep(sweep(units, 2, colMeans(basis, na.rm = TRUE))^2, 2, variance, `/`)[, varies, drop = FALSE]
    log(pmax(rowSums(squares, na.rm = TRUE) / max(sum(varies), 1), 1))
  }
  if ((ncol(basis) > 300 || sum(apply(basis, 2, is_rare)) >= 5) && diff(range(of(basis))) > 1e-6) of(x)
}

# A gap takes its column's mean, and a further column of 0 and 2 flags it. A column of two values is divided by half its
# range, and any other by its standard deviation. Constant columns are dropped. All of this is judged among `basis`.
# With `ranks`, a column that compression would shrink much is kept whole, and its smooth rank is a further column.
standardised <- function(x, standardise = TRUE, basis = x, beyond = Inf, ranks = FALSE) {
  deviation <- function(values) stats::sd(values, na.rm = TRUE)
  is_heavy <- function(own) ranks && isTRUE(deviation(own) > 1.25 * deviation(compressed(own, own, beyond)))
  heavy <- Filter(function(j) is_heavy(basis[, j]), seq_len(ncol(x)))
  columns <- lapply(seq_len(ncol(x)), function(j) {
    near <- function(values) compressed(values, basis[, j], if (j %in% heavy) Inf else beyond)
    known <- near(basis[!is.na(basis[, j]), j])
    filled <- replace(near(x[, j]), is.na(x[, j]), if (length(known)) mean(known) else 0)
    distinct <- length(unique(known))
    spread <- if (distinct == 2) diff(range(known)) / 2 else sqrt(mean((known - mean(known))^2))
    if (!standardise) filled else if (distinct > 1) (filled - mean(known)) / spread
  })
  flagged <- colSums(is.na(basis)) %in% seq_len(nrow(basis) - 1) & !duplicated(t(is.na(basis)))
  ranked <- lapply(heavy, function(j) smooth_rank(x[, j], basis[, j]))
  remote <- if (ranks && length(own <- remoteness(basis))) {
    (remoteness(x, basis) - mean(own)) / sqrt(mean((own - mean(own))^2)) * if (ncol(x) > 300) sqrt(ncol(x)) / 4 else 1
  }
  do.call(cbind, c(columns, ranked, list(2 * is.na(x[, flagged, drop = FALSE]), remote)))
}

matern <- function(r) (1 + sqrt(5) * r + 5 / 3 * r^2) * exp(-sqrt(5) * r)

gaps <- function(x, y, j) outer(x[, j], y[, j], `-`)

# Each arm has its own process, whose kernel is a product over the columns. `rates` is one over the lengthscales.
separate_prior <- function(model) {
  arms <- seq_along(model$mean)
  kernel <- function(a, x, y) {
    one <- matrix(1, nrow(x), nrow(y))
    Reduce(function(k, j) k * matern(abs(gaps(x, y, j)) * model$rates[a, j]), seq_len(ncol(x)), one)
  }
  list(
    kernels = function(x, y) lapply(arms, kernel, x, y),
    couplings = lapply(arms, function(a) diag(model$variance * (arms == a))),
    mean = function(x) each_row(model$mean, x), noise = pmax(model$noise, 1e-14 * model$variance)
  )
}

# With a history, the arms also share a slope on the prognostic score. `times` scales the effect's variation.
model_prior <- function(model, times = 1) {
  prior <- if (is.null(model$point)) separate_prior(model) else joint_prior(model, times)
  if (is.null(model$score)) {
    return(prior)
  }
  score <- function(x) model$score$slope * (x[, model$score$column] - model$score$centre)
  replace(prior, c("kernels", "couplings"), list(
    function(x, y) c(prior$kernels(x, y), list(outer(score(x), score(y)))),
    c(prior$couplings, list(prior$couplings[[1]] * 0 + 1))
  ))
}

# A model whose sample has an `order` of assignment has a drift, which is its last hyperparameter.
hyperparameters_of <- function(model) {
  sizes <- c(
    alpha = 2, beta = 2, length = 2, sigma = 1, nu = model$arms, gamma = model$arms, relevance = 0,
    tau = !is.null(model$sample$order)
  )
  sizes["relevance"] <- length(model$point) - sum(sizes)
  split(model$point, factor(rep(names(sizes), sizes), names(sizes)))
}

# The first `count` cosines of each unit's time of assignment. They are 0 for a unit that the study did not assign.
waves <- function(order, count) {
  places <- sort(unique(order))
  found <- cos(outer(pi * (match(order, places) - 0.5) / length(places), seq_len(count)))
  replace(found, is.na(found), 0)
}

term_features <- function(z) cbind(0.45 * z, sweep(cos(outer(pi / 2 * (1 + tanh(0.6 * z)), 1:10)), 2, 1:10, `/`))

joint_prior <- function(model, times = 1) {
  h <- hyperparameters_of(model)
  if (!is.null(model$decides)) {
    h$length <- cummin(h$length) + log(1 - 0.4 / (1 + (exp(h$sigma) / 0.1)^2))
    for (part in c("alpha", "beta")) h[[part]][2] <- max(h[[part]] + c(log(0.7) / 2, 0))
    if (length(model$terms$columns)) model$terms$v[2, ] <- pmax(model$terms$v[2, ], 0.7 * model$terms$v[1, ])
  }
  if (!length(h$relevance)) h$relevance <- rep(0, ncol(model$sample$x))
  surface <- function(s, x, y, u, v, squared) {
    term <- function(j, variance) variance * tcrossprod(term_features(x[, j]), term_features(y[, j]))
    smooth <- exp(2 * h$alpha[s]) / sqrt(1 + squared / exp(2 * h$length[s]))
    parts <- c(list(exp(2 * h$beta[s]) * tcrossprod(u, v), smooth), Map(term, model$terms$columns, model$terms$v[s, ]))
    model$constant + c(1, times^2)[s] * total(parts)
  }
  kernels <- function(x, y) {
    u <- x * each_row(exp(h$relevance) / sqrt(ncol(x)), x)
    v <- y * each_row(exp(h$relevance) / sqrt(ncol(x)), y)
    squared <- Reduce(function(sum, j) sum + gaps(u, v, j)^2, seq_len(ncol(x)), matrix(0, nrow(x), nrow(y)))
    lapply(1:2, surface, x, y, u, v, squared)
  }
  # What outcomes share beyond f: the added units' own slopes, and a random walk over the order of assignment.
  further <- function(sample) {
    added <- sample$source > 0 & is.na(given_or(sample$order, NA))
    slopes <- tcrossprod(sample$x * added) / max(ncol(sample$x), 1)
    walk <- if (length(h$tau)) exp(2 * (h$sigma + h$tau)) * crossprod(t(waves(sample$order, 16)) / 1:16) else 0
    model$scale^2 * (slopes + walk)
  }
  coded <- sweep(diag(model$arms), 2, h$gamma + (1 - sum(h$gamma)) / model$arms)
  list(
    kernels = kernels, couplings = lapply(list(coded * 0 + 1, tcrossprod(coded) / 2), `*`, model$scale^2),
    mean = function(x) matrix(model$centre, nrow(x), model$arms), noise = (model$scale * exp(h$sigma + h$nu))^2,
    further = further
  )
}

# The centre, scale and bounds of each hyperparameter's Student prior. A nu of 0 was held there.
hyperprior <- function(model) {
  y <- (model$sample$y - model$centre) / model$scale
  h <- if (is.null(model$sample$sites)) 2 / max(mean(y^4) - 1, 2) else 1
  columns <- ncol(model$sample$x)
  sizes <- c(4, 2, 1, model$arms, model$arms, columns * (columns <= 300), !is.null(model$sample$order))
  medians <- given_or(model$medians, c(c(1.2, 1.1) / sqrt(2), 0.3, 0.12, 1.3, 1.1, 0.6))
  centre <- c(log(medians), rep(c(0, log(0.25)), c(sum(sizes[4:6]), sizes[7])))
  free <- any(hyperparameters_of(model)$nu != 0)
  room <- rep(c(1, 0.7, 0.6, 0.3 * h * free, 0.45, 0.4, 1), sizes)
  list(
    centre = centre, scale = rep(c(1, 0.7, 0.6, 0.3 * h, 0.45 * h, 0.4, 1), sizes),
    lower = replace(centre - 8 * room, 7, log(1e-4)), upper = centre + 5 * room
  )
}

# The standardised outcomes, or a binary outcome's sites, and their covariance C.
fitted_outcomes <- function(model) {
  if (is.null(model$sample$sites)) (model$sample$y - model$centre) / model$scale else model$sample$sites$y
}

fitted_covariance <- function(point, model) {
  sample <- model$sample
  prior <- joint_prior(utils::modifyList(model, list(point = point, scale = 1)))
  noise <- if (is.null(sample$sites)) prior$noise[sample$arm] else sample$sites$noise
  levels <- 2 * model$constant * tcrossprod(source_columns(sample))
  prior_covariance(prior, sample$x, sample$arm) + levels + prior$further(sample) + diag(noise)
}

log_density <- function(y, factor) -sum(backsolve(factor, y, transpose = TRUE)^2) / 2 - sum(log(diag(factor)))

log_posterior <- function(point, model) {
  prior <- hyperprior(model)
  log_prior <- -2.5 * sum(log1p(((point - prior$centre) / prior$scale)^2 / 4))
  log_prior + log_density(fitted_outcomes(model), chol(fitted_covariance(point, model)))
}

# The log posterior's gradient at the fit, the average information A, and the priors' precisions P.
curvature <- function(model) {
  inverse <- chol2inv(chol(fitted_covariance(model$point, model)))
  dual <- drop(inverse %*% fitted_outcomes(model))
  by_hyperparameter <- vapply(seq_along(model$point), function(i) {
    slope <- Im(fitted_covariance(model$point + 1e-30i * (seq_along(model$point) == i), model)) * 1e30
    c(sum(inverse * slope), slope %*% dual)
  }, c(0, dual))
  moved <- by_hyperparameter[-1, , drop = FALSE]
  prior <- hyperprior(model)
  p <- 5 / (4 * prior$scale^2 + (model$point - prior$centre)^2)
  list(
    gradient = (drop(dual %*% moved) - by_hyperparameter[1, ]) / 2 - p * (model$point - prior$centre),
    information = crossprod(moved, inverse %*% moved) / 2, p = p,
    free = prior$lower < prior$upper & colSums(moved^2) > 0
  )
}

# What each hyperparameter adds to their effective number.
pinned_down <- function(model, local = curvature(model)) 1 - local$p * diag(solve(local$information + diag(local$p)))

# The rise in the log posterior that one Newton step promises. A hyperparameter that is pressed on a bound stays there.
promised_rise <- function(model, local) {
  box <- hyperprior(model)
  moves <- local$free & ifelse(local$gradient > 0, box$upper - model$point, model$point - box$lower) > 1e-6
  sum(local$gradient[moves] * solve((local$information + diag(local$p))[moves, moves], local$gradient[moves])) / 2
}

# In the paper's model an arm has a mean, a variance, a noise, and a lengthscale for each column that varies in it.
arm_ranges <- function(sample, a) apply(sample$x[sample$arm == a, , drop = FALSE], 2, function(x) diff(range(x)))

separate_count <- function(model) {
  sum(vapply(seq_along(model$mean), function(a) 3 + sum(arm_ranges(model$sample, a) > 0), 0))
}

# The most that optim adds to an arm's log likelihood in the paper's model. The mean and variance are profiled out.
separate_shortfall <- function(model) {
  max(vapply(seq_along(model$mean), function(a) {
    ranges <- arm_ranges(model$sample, a)
    varying <- which(ranges > 0)
    own <- rows_of(model$sample[c("x", "y")], model$sample$arm == a)
    distances <- lapply(varying, function(j) abs(gaps(own$x, own$x, j)))
    factor_at <- function(theta) {
      kernels <- Map(function(distance, length) matern(distance / length), distances, exp(theta[-1]))
      chol(Reduce(`*`, kernels, tcrossprod(own$y * 0 + 1)) + diag(exp(theta[1]), length(own$y)))
    }
    profile <- function(theta) {
      factor <- factor_at(theta)
      white <- backsolve(factor, cbind(1, own$y), transpose = TRUE)
      variance <- mean(qr.resid(qr(white[, 1]), white[, 2])^2)
      -length(own$y) * (1 + log(variance)) / 2 - sum(log(diag(factor)))
    }
    start <- log(c(model$noise[a] / model$variance[a], 1 / model$rates[a, varying]))
    found <- stats::optim(
      start, profile,
      method = "L-BFGS-B", lower = log(c(1e-8, 1e-4 * ranges[varying])), upper = log(c(1e8, 2 * ranges[varying])),
      control = list(fnscale = -1, factr = 1e9)
    )
    abs(found$value - log_density(own$y - model$mean[a], sqrt(model$variance[a]) * factor_at(start)))
  }, 0))
}

# One sweep over the additive terms. It gives each column's new shared and effect variance, in two rows.
swept_terms <- function(model) {
  x <- model$sample$x
  v <- chance <- matrix(0, 2, ncol(x))
  v[, model$terms$columns] <- model$terms$v
  graded <- which(apply(x, 2, function(column) length(unique(column)) > 2))
  covariance <- fitted_covariance(model$point, model)
  couplings <- joint_prior(utils::modifyList(model, list(scale = 1)))$couplings
  knots <- c(0, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3)
  y <- fitted_outcomes(model)
  for (j in graded) {
    for (s in 1:2) {
      term <- tcrossprod(term_features(x[, j])) * couplings[[s]][model$sample$arm, model$sample$arm]
      with_variance <- lapply(knots, function(knot) covariance + (knot - v[s, j]) * term)
      explained <- vapply(with_variance, function(own) -sum(y * solve(own, y)), 0)
      log_likelihood <- vapply(with_variance[c(1, 6:8)], function(own) log_density(y, chol(own)), 0)
      p <- (6 / (12 + length(graded)) + chance[1, j]) / c(1, 3)[s]
      posterior <- proportions(c(1 - p, rep(p / 3, 3)) * exp(log_likelihood - max(log_likelihood)))
      chance[s, j] <- 1 - posterior[1]
      v[s, j] <- stats::approx(explained, knots, sum(posterior * explained[c(1, 6:8)]), rule = 2)$y
    }
  }
  list(v = v * (v >= 0.0003) * rep(rank(-colSums(v), ties.method = "first") <= 16, each = 2), mattering = sum(chance))
}

# The prognostic score is a ridge regression on these: products of two ramps, where ramp 0 is the constant 1.
score_features <- function(score, x) {
  risen <- (t(x)[score$column + 1, , drop = FALSE] - score$low) / (score$high - score$low)
  ramps <- t(pmin(pmax(risen, 0), 1) - score$mean)
  ramps <- cbind(1, replace(ramps, is.na(ramps), 0))
  ramps[, score$first + 1, drop = FALSE] * ramps[, score$second + 1, drop = FALSE]
}
