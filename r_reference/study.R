# Recomputes a study's numbers and compares them. `ace_validate()` and `ace validate` both end here.
#
# ace_py/study/crosscheck/ writes the case. Each of its parts has a `kind`, inputs, and in `ours` the numbers to
# check. A part of the kind "least squares" is recomputed by check_least_squares(), and so on.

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
checked <- function(value, scale = 0, tolerance = 0) {
  list(value = value, scale = max(abs(value[is.finite(value)]), scale, 1e-300, na.rm = TRUE), tolerance = tolerance)
}

absolutely <- function(value, tolerance = 0) list(value = value, scale = 1, tolerance = tolerance)

# Evaluates only the checks that the part asks for. A name that ends in a comma begins each name in a list of checks.
asked_for <- function(part, ...) {
  found <- list()
  for (i in seq_len(...length())) {
    name <- ...names()[i]
    if (name %in% names(part$ours)) found[[name]] <- ...elt(i)
    if (endsWith(name, ",") && any(startsWith(names(part$ours), name))) {
      found[paste(name, names(...elt(i)))] <- ...elt(i)
    }
  }
  found
}

given_or <- function(value, otherwise) if (is.null(value)) otherwise else value

# The scale may be one number, or one for each value.
largest_gap <- function(ours, check) {
  value <- c(check$value)
  same <- function() is.na(ours) & is.na(value) | (ours == value) %in% TRUE
  if (length(ours) == length(value)) max(0, (abs(ours - value) / check$scale)[!same()]) else NA_real_
}

# The tolerance is 1e-8, plus what a solve can lose: the machine's precision times the condition number.
compare_part <- function(name, part) {
  failed <- function(error) message("R could not recompute ", name, ": ", conditionMessage(error))
  theirs <- tryCatch(get(paste0("check_", chartr(" -", "__", part$kind)))(part), error = failed)
  rounding <- 1e-8 + .Machine$double.eps * sum(attr(theirs, "condition"))
  checks <- lapply(names(part$ours), function(quantity) given_or(theirs[[quantity]], absolutely(NULL)))
  difference <- mapply(largest_gap, lapply(part$ours, c), checks)
  tolerance <- rounding + vapply(checks, function(check) sum(check$tolerance), 0)
  agrees <- (difference <= tolerance) %in% TRUE
  data.frame(quantity = paste0(sub(" #[0-9]+$", "", name), ": ", names(part$ours)), difference, tolerance, agrees)
}

# The parts "NAME #1", "NAME #2" and so on give one row for each quantity: the worst of them, with its number.
validate_case <- function(folder) {
  case <- read_case(folder)
  found <- Map(compare_part, names(case), case)
  rows <- do.call(rbind, found)
  part <- rep(names(case), vapply(found, nrow, 0))
  rows$note <- ifelse(!rows$agrees & grepl(" #[0-9]+$", part), sub(".* #", "worst at ", part), "")
  ranked <- order(match(rows$quantity, rows$quantity), rows$agrees, -rows$difference / rows$tolerance)
  `row.names<-`(rows[ranked[!duplicated(rows$quantity[ranked])], ], NULL)
}
