# A simulation's column `studies` is a list that holds, for each row, the single studies behind it. So whatever picks,
# joins, saves or sends the rows does the same to their studies.

as_studies <- function(cells) structure(cells, class = c("ace_studies", "list"))

#' @export
`[.ace_studies` <- function(x, ...) as_studies(NextMethod())

# write.csv() uses this too.
#' @export
as.character.ace_studies <- function(x, ...) {
  sprintf("<%d>", vapply(x, function(own) NROW(own$replications), 0L, USE.NAMES = FALSE))
}

#' @export
format.ace_studies <- function(x, ...) as.character(x)

#' @export
print.ace_studies <- function(x, ...) {
  print(noquote(as.character(x)), ...)
  invisible(x)
}

studies <- function(table) {
  if (!is.data.frame(table) || !is.list(table[["studies"]])) {
    refuse("This needs rows of what ace_simulate() or ace_reproduce() gave, with their column `studies`.")
  }
  table[["studies"]]
}

# The columns that say what each row is about, which include any that the user added.
study_labels <- function(table) {
  figures <- unlist(lapply(studies(table), `[[`, "figures"))
  as.list(table)[setdiff(names(table), c(figures, "studies"))]
}

# One `part` of each row's studies, behind the row's own labels.
unnest <- function(table, part, unlabelled = NULL) {
  parts <- lapply(studies(table), `[[`, part)
  inner <- stack_rows(parts)
  labels <- Filter(function(column) is.null(dim(column)), study_labels(table))
  labels <- lapply(labels[setdiff(names(labels), unlabelled)], `[`, rep(seq_along(parts), vapply(parts, NROW, 0L)))
  list2DF(c(labels, inner[setdiff(names(inner), names(labels))]))
}

# rbind() for tables whose columns may differ.
stack_rows <- function(tables) {
  names <- unique(unlist(lapply(tables, names)))
  list2DF(sapply(names, simplify = FALSE, function(name) {
    unlist(lapply(tables, function(own) if (name %in% names(own)) own[[name]] else rep(NA, NROW(own))))
  }))
}

#' The single studies behind a simulation's rows
#'
#' Each row of what [ace_simulate()] or [ace_reproduce()] gives holds its own studies, in the column `studies`. So these
#' functions follow the rows that they are given, after [rbind()], dplyr's verbs, [saveRDS()] or a parallel worker.
#' Columns that you add or change come along.
#'
#' `ace_differences()` sets each row against a reference `method`, `model` or `estimator`, by default the first method.
#' Both met the same units and noise, so the difference's error is from the pairs of studies.
#'
#' @param simulation Any such rows. For `ace_differences()` they must share a seed.
#' @param method,model,estimator The reference, by its name in the table.
#' @return A data frame. `ace_replications()` has a row for each study behind each row, and one that failed has its
#'   `error`. `ace_curves()` has the regret and each arm's share as the `units` go by. `ace_differences()` has a row for
#'   each `figure` of each other row, with its `difference` and `difference_se`.
#' @examples
#' found <- ace_simulate("franke", "pool", c("ace", "random"), n = 20, replications = 2, jobs = 1)
#' ace_replications(found[found$method == "ace", ])[c("method", "value", "truth")]
#' ace_differences(found, method = "random")
#'
#' bandits <- ace_simulate("gaussian:0,1", "bandit", replications = 20, jobs = 1)
#' tail(ace_curves(bandits), 2)
#' @export
ace_replications <- function(simulation) unnest(simulation, "replications")

#' @rdname ace_replications
#' @export
ace_curves <- function(simulation) {
  # The estimators, contrasts and looks of one study share its curves.
  `row.names<-`(unique(unnest(simulation, "curves", c("estimator", "contrast", "n"))), NULL)
}

#' @rdname ace_replications
#' @export
ace_differences <- function(simulation, method = NULL, model = NULL, estimator = NULL) {
  if (length(unique(columns(simulation, "seed")$seed)) != 1) {
    refuse("Studies are paired only if they share a seed, so give the rows of one seed.")
  }
  cell <- c("problem", "scenario", "model", "method", "estimator", "contrast", "n")
  own <- unique(unlist(lapply(studies(simulation), function(each) names(each$replications))))
  rows <- ace_replications(simulation)[own]
  if (anyDuplicated(rows[intersect(c(cell, "replication"), own)])) {
    refuse("Some rows have the same ", toString(cell), ". Give each a `method` of its own, or take them in groups.")
  }
  python("acecausal.simulations:differences", list(
    rows = as_table(rows, "simulation"), method = method, model = model, estimator = estimator
  ))
}
