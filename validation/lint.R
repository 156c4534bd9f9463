# Lints r_reference/ and validation/. Their functions call each other across files, and the scripts fix some names.
linters <- lintr::linters_with_defaults(
  line_length_linter = lintr::line_length_linter(120), object_usage_linter = NULL,
  object_name_linter = lintr::object_name_linter(c("snake_case", "camelCase"), regexes = "_model$")
)
lints <- lapply(c("r_reference", "validation"), lintr::lint_dir, linters = linters)
invisible(lapply(Filter(length, lints), print))
quit(status = as.integer(any(lengths(lints) > 0)))
