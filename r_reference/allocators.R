# Each design's chances for the next unit, from the units so far. Arms are 1 to K, and `share` is each one's share of
# the ratio. See docs/allocation.md and docs/inference.md.

# Permuted blocks. `arms` are the stratum's arms so far, and the result has each arm's chance at each of those places.
# The state is the probability that the current block has each size and began at each place.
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
