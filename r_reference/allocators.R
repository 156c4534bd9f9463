# The chances that each design gives the next unit, from the earlier ones, as in docs/specification/assignment.md. Arms
# are 1 to K.

favouring <- function(scores) proportions(scores >= max(scores) - 1e-9 * abs(max(scores)))

# A ratio is split into equal parts (Kuznetsova and Tymofyeyev, 2012). With no ratio, each arm is one part. This is the
# number, among all the parts, of each unit's own. The study counts an arm's parts from 0.
part_numbers <- function(ratio, arm, part) {
  r <- least_whole(ratio)
  c(0, cumsum(r))[arm] + given_or(part, 0) %% r[arm] + 1
}

floor_at <- function(design, t) sum(design[["floor"]]) * t^-sum(design$floor_decay)

# The biased coin at decision `t`: each part gets its floor, and the rest is shared by how far the rule's chances `q`
# exceed that. `q` may be of the parts or of the arms. The result lists each arm's parts' chances.
part_chances <- function(q, design, t) {
  r <- least_whole(given_or(design$ratio, rep(1, length(q))))
  if (length(q) == length(r)) q <- rep(c(q) / r, r)
  least <- floor_at(design, t) / min(r)
  above <- pmax(q - least, 0)
  split(least + (1 - sum(r) * least) * above / max(sum(above), 1e-300), rep(seq_along(r), r))
}

coin <- function(q, design, t) vapply(part_chances(q, design, t), sum, 0)

# The minimum-energy criterion of the candidates `x`, given the units `taken`.
space_filling <- function(x, taken, pool) {
  if (nrow(taken) == 0) {
    return(numeric(nrow(x)))
  }
  ranges <- apply(rbind(pool, taken), 2, function(column) diff(range(column)))
  varying <- which(ranges > 0)
  squared <- total(lapply(varying, function(j) (gaps(x, taken, j) / ranges[j])^2))
  nearest <- apply(squared, 1, min)
  power <- 2 * length(varying)
  ifelse(nearest > 0, sqrt(nearest) * rowSums((nearest / squared)^power)^(-1 / (2 * power)), 0)
}

# Favours the part whose units have the least `weight`. If a part's count among the units `held` to the ratio is more
# than 1 from the mean count, only the parts below that mean can be favoured.
lightest <- function(weight, part, parts, held) {
  excess <- tabulate(part[held], parts) - sum(held) / parts
  allowed <- excess < 0 | all(abs(excess) <= 1)
  favouring(ifelse(allowed, -vapply(seq_len(parts), function(s) sum(weight[part == s]), 0), -Inf))
}

# `ace` under a ratio weighs each earlier unit by the model's prior covariance with the newcomer, who is the last row of
# `x`. `alike` says which of them are in its stratum.
kernel_weights <- function(prior, x, alike) {
  n <- nrow(x)
  k <- total(Map(function(k, coupling) k * mean(diag(coupling)), prior$kernels(x, x), prior$couplings))
  centres <- seq(1, n, ceiling(n / 32))
  level <- rowMeans(k[, centres, drop = FALSE])
  centred <- k - outer(level, level, `+`) + mean(level[centres])
  (centred[n, -n] / max(mean(diag(centred)), 1e-6 * mean(diag(k))) + 1 / 4) * (1 + alike)
}

# Pocock and Simon's minimisation weighs it by the covariates whose level they share. `factor` is a column's covariate.
shared_levels <- function(x, factor) {
  if (ncol(x) == 0 || nrow(x) == 1) {
    return(rep(1, nrow(x) - 1))
  }
  centred <- sweep(x, 2, colMeans(x, na.rm = TRUE))
  level <- sign(centred) * (abs(centred) > each_row(0.4307 * sqrt(colMeans(centred^2, na.rm = TRUE)), x))
  level[is.na(level)] <- 2
  differs <- t(level[-nrow(x), , drop = FALSE]) != level[nrow(x), ]
  colSums(rowsum(differs + 0, factor) == 0)
}

# The columns of `x` and the flags of their gaps, each scaled as it is among the units `basis`.
features <- function(x, basis = x) unit_columns(cbind(x, is.na(x)), cbind(basis, is.na(basis)))

# Atkinson's (1982) coin for D_A optimality.
atkinson <- function(x, arm, newcomer, arms) {
  past <- cbind(diag(arms)[arm, , drop = FALSE], features(x))
  inverse <- solve(crossprod(past) + diag(0.001, ncol(past)))
  contrasts <- rbind(-1, diag(1, ncol(past) - 1, arms - 1))
  moved <- cbind(diag(arms), features(newcomer, x)[rep(1, arms), , drop = FALSE]) %*% inverse %*% contrasts
  proportions(rowSums(moved %*% solve(crossprod(contrasts, inverse %*% contrasts)) * moved))
}

# Kapelner and Krieger's (2014) rule: the match of the last row of `x` among the `unmatched`, or none.
nearest_match <- function(x, unmatched) {
  n <- nrow(x)
  z <- features(x)
  if (ncol(z) == 0 || length(unmatched) == 0) {
    return(utils::head(unmatched, 1))
  }
  axes <- svd(z)
  whitened <- t(axes$u[, axes$d > 1e-6 * axes$d[1], drop = FALSE]) * sqrt(n - 1)
  r <- nrow(whitened)
  distance <- colSums((whitened[, unmatched, drop = FALSE] - whitened[, n])^2) / 2
  close <- n > r + 1 && min(distance) <= r * (n - 1) / (n - r) * stats::qf(0.1, r, n - r)
  if (close) unmatched[which.max(distance <= min(distance) + 1e-9)] else integer()
}

matching_chances <- function(x, arm) {
  chances <- matrix(0.5, length(arm), 2)
  unmatched <- integer()
  for (i in seq_along(arm)) {
    match <- nearest_match(x[seq_len(i), , drop = FALSE], unmatched)
    if (length(match)) chances[i, ] <- 1:2 != arm[match]
    unmatched <- if (isTRUE(arm[match] != arm[i])) setdiff(unmatched, match) else c(unmatched, i)
  }
  chances
}

# Permuted blocks. `arms` are the stratum's arms so far, and the result has each arm's chance at each of those places.
# Each row of `left` is what the current block may still hold, and `belief` is its probability.
block_chances <- function(arms, ratio) {
  r <- least_whole(ratio)
  contents <- outer(if (sum(r) == 2) 2:4 else 1:3, r)
  left <- contents
  belief <- rep(1 / 3, 3)
  chances <- matrix(0, length(arms), length(r))
  for (i in seq_along(arms)) {
    joint <- belief * left / rowSums(left)
    chances[i, ] <- colSums(joint)
    belief <- proportions(joint[, arms[i]])
    left[, arms[i]] <- left[, arms[i]] - 1
    ended <- rowSums(left) == 0
    going <- !ended & belief > 0 & !is.na(belief)
    left <- rbind(left[going, , drop = FALSE], contents)
    belief <- c(belief[going], rep(sum(belief[ended]) / 3, 3))
  }
  chances
}
