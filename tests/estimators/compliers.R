# Writes compliers.json: estimatr's two-stage least squares for the trials of compliers.csv. Run from this folder.
trials <- split(read.csv("compliers.csv"), ~trial)
figures <- function(name, trial, formula, ...) {
  fit <- estimatr::iv_robust(formula, transform(trials[[trial]], z = arm == "treatment"), ...)
  sprintf('  "%s": {"value": %.15g, "se": %.15g}', name, fit$coefficients[["took"]], fit$std.error[["took"]])
}
rows <- c(
  figures("difference", "units", outcome ~ took | z),
  figures("ancova", "units", outcome ~ took + age | z + age),
  figures("clusters", "clusters", outcome ~ took | z, clusters = village)
)
writeLines(c("{", sprintf('  "estimatr": "%s",', packageVersion("estimatr")), paste(rows, collapse = ",\n"), "}"),
  "compliers.json"
)
