# Python simulates on a matrix of numbers. These carry a user's covariates there and back, with their names and types.

# `template` is a sample of the covariates: a matrix, or a data frame that may hold factors, text and logicals.
covariate_coding <- function(template) {
  if (!is.data.frame(template)) {
    labels <- colnames(template)
    return(list(
      encode = function(x) columns_in_order(x, labels),
      decode = function(x) if (NCOL(x) == length(labels)) `colnames<-`(x, labels) else x
    ))
  }
  levels <- lapply(template, function(column) if (!is.numeric(column)) levels(as.factor(column)))
  levels[vapply(template, is.logical, NA)] <- list(c("FALSE", "TRUE"))
  widths <- ifelse(lengths(levels) > 2, lengths(levels), 1)
  owner <- rep(names(template), widths)
  list(
    encode = function(x) {
      if (length(absent <- setdiff(names(template), colnames(x)))) refuse("The covariates lack `", absent[1], "`.")
      do.call(cbind, Map(as_indicators, as.data.frame(x)[names(template)], levels, names(template)))
    },
    decode = function(x) {
      frame <- template[rep(1, nrow(x)), , drop = FALSE]
      for (name in names(template)) {
        frame[[name]] <- from_indicators(x[, owner == name, drop = FALSE], levels[[name]], template[[name]])
      }
      `row.names<-`(frame, NULL)
    }
  )
}

# As in a study, two categories make one column of 0 and 1, and more make a column each.
as_indicators <- function(column, levels, name) {
  if (!is.null(problem <- unit_problem(column))) refuse("The covariate `", name, "` ", problem)
  if (inherits(column, c("Date", "POSIXt"))) refuse("The covariate `", name, "` is a date. Turn it into a number.")
  if (is.null(levels)) {
    return(as.double(column))
  }
  codes <- match(as.character(column), levels)
  if (length(new <- column[is.na(codes) & !is.na(column)])) {
    refuse("`", name, "` has the value ", new[1], ", unlike the first draw. Make it a factor with all its levels.")
  }
  if (length(levels) > 2) outer(codes, seq_along(levels), `==`) + 0 else codes - 1
}

from_indicators <- function(x, levels, like) {
  if (is.null(levels)) {
    return(x[, 1])
  }
  values <- levels[if (ncol(x) > 1) x %*% seq_along(levels) else x + 1]
  if (is.factor(like)) factor(values, levels, ordered = is.ordered(like)) else as.vector(values, typeof(like))
}
