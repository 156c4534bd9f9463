# From a decision's seed to its arm, as in docs/reference/study-file.md. Arms are 1 to K.

# SHA-256 (FIPS 180-4), which R 4.1 lacks. A word is a whole number below 2^32, and each row is one message.
by_halves <- function(f) {
  function(a, b) {
    high <- floor(cbind(a, b) / 2^16)
    f(high[, 1], high[, 2]) * 2^16 + f(a - high[, 1] * 2^16, b - high[, 2] * 2^16)
  }
}
word_xor <- by_halves(bitwXor)
word_and <- by_halves(bitwAnd)

# The exclusive or of a word's rotations to the right, and of its shift to the right.
stirred <- function(word, rotations, shift = 32) {
  rotated <- lapply(2^rotations, function(by) floor(word / by) + (word / by - floor(word / by)) * 2^32)
  Reduce(word_xor, rotated, floor(word / 2^shift))
}

sha_block <- function(state, w, constants) {
  for (i in 17:64) {
    mixed <- stirred(w[, i - 15], c(7, 18), 3) + stirred(w[, i - 2], c(17, 19), 10)
    w <- cbind(w, (w[, i - 16] + w[, i - 7] + mixed) %% 2^32)
  }
  v <- state
  for (i in 1:64) {
    choice <- word_xor(v[, 7], word_and(v[, 5], word_xor(v[, 6], v[, 7])))
    majority <- word_and(v[, 1], v[, 2]) + word_and(v[, 3], word_xor(v[, 1], v[, 2]))
    first <- v[, 8] + stirred(v[, 5], c(6, 11, 25)) + choice + constants[i] + w[, i]
    second <- stirred(v[, 1], c(2, 13, 22)) + majority
    v <- cbind(first + second, v[, 1:3, drop = FALSE], v[, 4] + first, v[, 5:7, drop = FALSE]) %% 2^32
  }
  (state + v) %% 2^32
}

sha256 <- function(texts) {
  primes <- Filter(function(n) sum(n %% seq_len(n) == 0) == 2, 2:311)
  fraction <- function(root) floor(root %% 1 * 2^32)
  words <- lapply(texts, function(text) {
    bytes <- utf8ToInt(text)
    padded <- c(bytes, 128, numeric((55 - length(bytes)) %% 64), (8 * length(bytes)) %/% 256^(7:0) %% 256)
    drop(256^(3:0) %*% matrix(padded, 4))
  })
  state <- each_row(fraction(sqrt(primes[1:8])), cbind(texts))
  for (start in seq(0, max(lengths(words)) - 1, 16)) {
    long <- lengths(words) > start
    block <- do.call(rbind, lapply(words[long], `[`, start + 1:16))
    state[long, ] <- sha_block(state[long, , drop = FALSE], block, fraction(primes^(1 / 3)))
  }
  state
}

# Each decision's number in [0, 1): the first 53 bits of the digest of its text, SEED/STEP/arm. Spaces part the texts.
uniform_draws <- function(texts) {
  digest <- sha256(strsplit(texts, " ")[[1]])
  (digest[, 1] * 2^21 + digest[, 2] %/% 2^11) / 2^53
}

# The first arm at which the running sum of the chances exceeds the draw.
drawn_arm <- function(chances, u) 1 + sum(cumsum(chances) <= u)

least_whole <- function(ratio) {
  ratio <- ratio / min(ratio[ratio > 0])
  round(ratio * Find(function(k) all(abs(k * ratio - round(k * ratio)) < 1e-9), 1:100))
}

# A cohort's wheel: the j-th of g arms with r slots each has the positions (k + (j - 1/2) / g) / r.
wheel <- function(ratio) {
  r <- least_whole(ratio)
  offset <- stats::ave(r, r, FUN = function(same) (seq_along(same) - 0.5) / length(same))
  arm <- rep(seq_along(r), r)
  arm[order(round((sequence(r) - 1 + offset[arm]) / r[arm], 12))]
}

wheel_arm <- function(ratio, slot, u) {
  arms <- wheel(ratio)
  arms[(slot + floor(u * length(arms))) %% length(arms) + 1]
}
