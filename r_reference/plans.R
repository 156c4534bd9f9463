# A plan of several units, as in docs/specification/assignment.md. A *choice* is one of the candidates `x` under one
# arm, and the choices are numbered down the candidates, one arm after another.

# The choices' posterior covariance with each other and with each contrast's estimand, and their outcomes' noise.
choices_of <- function(process, later, pending, x, target, method) {
  gain <- linearised(process, target$x)$gain * target$weights
  process <- with_later(process, later)
  here <- linearised(process, x)
  process <- with_pending(process, pending)
  seen <- do.call(cbind, whitened_cross(process, x))
  unit <- rep(seq_len(nrow(x)), ncol(gain))
  arm <- rep(seq_len(ncol(gain)), each = nrow(x))
  x <- x[unit, , drop = FALSE]
  with_estimands <- apply(target$contrasts, 1, function(contrast) {
    u <- gain * each_row(contrast, gain)
    known <- whiten(process, with_target(process$prior, process$x, process$arm, target$x, u))
    with_target(process$prior, x, arm, target$x, u) - crossprod(seen, known)
  })
  list(
    method = method, unit = unit, slope = c(here$gain), with_estimands = with_estimands,
    covariance = prior_covariance(process$prior, x, arm) - crossprod(seen) + diag(c(here$noise))
  )
}

# The drop in the estimands' variance that the choices `plan` give together, and each further choice's score.
after_plan <- function(choices, plan) {
  whitened <- function(v) {
    own <- v[plan, , drop = FALSE]
    if (length(plan)) backsolve(chol(choices$covariance[plan, plan]), own, transpose = TRUE) else own
  }
  seen <- whitened(choices$covariance)
  learned <- whitened(choices$with_estimands)
  variance <- diag(choices$covariance) - colSums(seen^2)
  gains <- switch(choices$method,
    ace = rowSums((choices$with_estimands - crossprod(seen, learned))^2) / variance,
    alc = choices$slope^2 * variance,
    stop("No plan is made for the method ", choices$method)
  )
  list(drop = sum(learned^2), gains = replace(gains, choices$unit %in% choices$unit[plan], -Inf))
}

# Fills the plan greedily, and then makes two sweeps of exchanges (Fedorov, 1972).
planned <- function(choices, plan, size) {
  while (length(plan) < size) plan <- c(plan, which.max(after_plan(choices, plan)$gains))
  for (place in rep(seq_len(size), 2)) {
    gains <- after_plan(choices, plan[-place])$gains
    if (max(gains) > 1.001 * gains[plan[place]]) plan[place] <- which.max(gains)
  }
  plan
}
