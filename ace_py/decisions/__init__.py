"""The loop that live studies and simulations share: score, pick, toss the coin, condition."""
