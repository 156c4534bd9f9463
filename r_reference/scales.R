# Ratios, p-values and subgroups, as in docs/specification/inference.md. An estimate is a list of `value`, `variance`
# and `df`.

# The mean whose score against the estimate `m`, with the standard error `s`, is `z`. These are Wilson's limits.
mean_at_score <- function(z, m, s, family) {
  if (!family %in% c("binary", "count")) {
    return(m + z * s)
  }
  risk <- family == "binary"
  k <- s^2 / max(m * (1 - risk * m), s)
  (m + z^2 * k / 2 + z * sqrt(k * m * (1 - risk * m) + (z * k)^2 / 4)) / (1 + risk * z^2 * k)
}

score_of_mean <- function(p, m, s, family) {
  risk <- family == "binary"
  if (family %in% c("binary", "count")) s <- s * sqrt(p * (1 - risk * p) / max(m * (1 - risk * m), s))
  (p - m) / s
}

# The least value of `f` between two ends: the best point of a grid, and then a search around it.
least_of <- function(f, from, to) {
  grid <- seq(from, to, length.out = 721)
  values <- f(grid)
  best <- which.min(values)
  around <- grid[best] + c(-1, 1) * (to - from) / 720
  smooth <- all(is.finite(suppressWarnings(f(c(around, grid[best])))))
  if (smooth) stats::optimize(f, around, tol = 1e-12)$objective else values[best]
}

# The range of link(mean 1) - link(mean 2) over the ellipse in which the two scores lie within Student's t of 0.
score_interval <- function(m, s, difference, family, link) {
  rho <- min(max((sum(s^2) - difference$variance) / (2 * prod(s)), -0.99), 0.99)
  reach <- stats::qt(0.975, difference$df)
  most <- if (family == "binary") 1 else Inf
  side <- function(k, z) link(pmin(pmax(mean_at_score(z, m[k], s[k], family), 0), most))
  ratio <- function(angle) side(1, reach * cos(angle)) - side(2, reach * cos(angle - acos(rho)))
  distance <- function(p) {
    z <- cbind(score_of_mean(p, m[1], s[1], family), score_of_mean(p, m[2], s[2], family))
    (rowSums(z^2) - 2 * rho * z[, 1] * z[, 2]) / (1 - rho^2)
  }
  ends <- range(mean_at_score(c(-10, 10), m[1], s[1], family), mean_at_score(c(-10, 10), m[2], s[2], family))
  any_ratio <- anyNA(ratio(seq(0, 2 * pi, length.out = 2001))) # Two means at one bound allow every ratio.
  least <- function(sign) if (any_ratio) -Inf else least_of(function(angle) sign * ratio(angle), 0, 2 * pi)
  c(
    lower = least(1), upper = -least(-1),
    p = 2 * stats::pt(-sqrt(least_of(distance, ends[1] + 1e-12, ends[2] - 1e-12)), difference$df)
  )
}

# The logarithm of the ratio of a contrast's two sides, or of their odds: by the delta method, or else by a score test.
log_ratio <- function(find, contrast, family, range, n, odds) {
  sides <- list(proportions(pmax(contrast, 0)), proportions(pmax(-contrast, 0)))
  found <- do.call(rbind, lapply(sides, function(side) as_interval(find(side), range)))
  m <- found[, "value"]
  inside <- if (family == "binary") pmin(pmax(m, 1 / (n + 2)), 1 - 1 / (n + 2)) else m
  link <- if (odds) stats::qlogis else log
  slopes <- 1 / (inside * (1 - odds * inside))
  delta <- find((slopes[1] * sides[[1]] - slopes[2] * sides[[2]]) / max(slopes))
  delta <- list(value = -diff(link(inside)), variance = delta$variance * max(slopes)^2, df = delta$df)
  by_score <- any(m < 2 * found[, "se"] | odds & 1 - m < 2 * found[, "se"])
  result <- cbind(as_interval(delta, c(-Inf, Inf)), by_score)
  if (by_score) {
    result[, c("lower", "upper", "p")] <- score_interval(m, found[, "se"], find(sides[[1]] - sides[[2]]), family, link)
    result[, "value"] <- stats::median(result[, c("value", "lower", "upper")])
  }
  result
}

# The confidence sequence's p-value, which is one over the normal mixture's likelihood ratio.
sequence_p_value <- function(found) {
  shrunk <- 12.5 / (found$n + 12.5)
  squared <- found$value^2 / found$variance
  min(((found$df + shrunk * squared) / (found$df + squared))^((found$df + 1) / 2) / sqrt(shrunk), 1)
}

# Welch's (1951) test that some independent estimates have one mean.
interaction_p_value <- function(value, variance, df) {
  k <- length(value)
  share <- proportions(1 / variance)
  spread <- sum((1 - share)^2 / df) / (k^2 - 1)
  between <- sum((value - sum(share * value))^2 / variance) / (k - 1)
  stats::pf(between / (1 + 2 * (k - 2) * spread), k - 1, 1 / (3 * spread), lower.tail = FALSE)
}
