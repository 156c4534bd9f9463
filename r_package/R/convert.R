# reticulate would pass NA as True, -2147483648, False or "NA", so no value reaches it without going through here.

encode_arguments <- function(arguments) {
  arguments <- arguments[!vapply(arguments, is.null, NA)]
  for (name in names(arguments)) arguments[[name]] <- encode(arguments[[name]], name)
  arguments
}

# A single value stays itself. A longer vector becomes a list or, with names, a dictionary.
encode <- function(value, name) {
  if (is.null(value) || inherits(value, "python.builtin.object")) {
    return(value)
  }
  if (inherits(value, "ace_recipe")) {
    return(unclass(value))
  }
  if (is.list(value)) {
    return(lapply(value, encode, name))
  }
  if (!is.atomic(value)) refuse("`", name, "` cannot be a ", class(value)[1], ".")
  if (inherits(value, "integer64")) refuse("`", name, "` cannot be an integer64. Give it as text, by as.character().")
  if (is.matrix(value) && is.numeric(value)) {
    return(array(doubles(value), dim(value)))
  }
  if (anyNA(value)) refuse("`", name, "` has a missing value.")
  if (is.factor(value)) value <- stats::setNames(as.character(value), names(value))
  if (is.character(value)) check_text(value, name)
  if (length(value) == 1) as.vector(value) else as.list(value)
}

# reticulate would crash on such text, or rewrite it as "<e9>".
check_text <- function(text, name) {
  invalid <- which(!validEnc(text) | (Encoding(text) == "unknown" & is.na(iconv(text, "", "UTF-8"))))
  if (length(invalid)) {
    refuse(
      "`", name, "` has text that is not valid in its encoding: ", encodeString(text[invalid[1]]), ". ",
      "Read its file with ace_read_table(), or declare the encoding with Encoding()."
    )
  }
}

# For an argument that is a list in Python, even if it has one item.
several <- function(values) if (!is.null(values)) as.list(unname(values))

# With no seed given, one is drawn from R's generator, so that set.seed() makes a run repeat.
as_seed <- function(seed) {
  if (is.null(seed)) {
    return(sample.int(.Machine$integer.max, 1))
  }
  if (inherits(seed, "integer64")) seed <- as.character(seed)
  if (is.character(seed) && length(seed) == 1 && grepl("^[0-9]+$", seed)) {
    return(recipe("acecausal.tables:whole_number", list(digits = seed)))
  }
  if (is.numeric(seed) && any(seed >= 2^53, na.rm = TRUE)) {
    refuse("R cannot hold a seed of 2^53 or more exactly. Give its digits as text.")
  }
  seed
}

as_path <- function(path) {
  if (is.null(path)) {
    return(NULL)
  }
  if (!is.character(path) || length(path) != 1 || is.na(path)) refuse("A path must be one piece of text.")
  path.expand(path)
}

as_names <- function(columns, name) {
  if (!inherits(columns, "formula")) {
    return(several(columns))
  }
  if (length(columns) != 2) refuse("`", name, "` must be a one-sided formula, such as ~ age + sex.")
  several(formula_names(columns[[2]], name))
}

formula_names <- function(term, name) {
  if (is.name(term) && !identical(term, quote(.))) {
    return(as.character(term))
  }
  if (is.call(term) && identical(term[[1]], quote(`+`))) {
    return(unlist(lapply(as.list(term)[-1], formula_names, name)))
  }
  if (!identical(term, 1)) {
    refuse(
      "`", name, "` takes column names joined by +, not ", deparse1(term), ". ",
      "The model finds curves and interactions itself; make a column for anything else."
    )
  }
  character()
}

# `~ .` and `~ . - site` mean the columns of `data` other than those `taken` for another job.
expand_dot <- function(covariates, data, taken) {
  if (!inherits(covariates, "formula") || length(covariates) != 2 || !"." %in% all.vars(covariates)) {
    return(covariates)
  }
  if (identical(covariates[[2]], quote(.))) {
    return(NULL)
  }
  if (!is.data.frame(data)) refuse("There is no table yet for the dot in `covariates` to stand for. Name the columns.")
  if (length(unknown <- setdiff(all.vars(covariates), c(".", names(data))))) {
    refuse("`covariates` names `", unknown[1], "`, which is not a column.")
  }
  labels <- attr(stats::terms(covariates, data = data[!tolower(names(data)) %in% tolower(taken)]), "term.labels")
  stats::reformulate(c("1", labels))
}

as_table <- function(data, name) {
  if (is.null(data)) {
    return(NULL)
  }
  columns <- as.list(as_frame(data, name))
  flat <- vapply(columns, function(column) (is.atomic(column) || inherits(column, "POSIXlt")) && NCOL(column) == 1, NA)
  if (!all(flat)) {
    notify("In `", name, "`, columns of lists or matrices are left out: ", toString(names(columns)[!flat]), ".")
    columns <- columns[flat]
  }
  check_text(as.character(names(columns)), name)
  recipe("acecausal.tables:table", as_is = list(
    names = as.list(names(columns)), columns = unname(lapply(columns, encode_column, name)),
    categorical = as.list(names(columns)[vapply(columns, is.factor, NA)]), source = paste0("`", name, "`")
  ))
}

as_frame <- function(data, name) {
  if (is.data.frame(data)) {
    return(data)
  }
  if (is.matrix(data)) {
    return(as.data.frame(data))
  }
  if (!is.list(data) || is.object(data) || is.null(names(data)) || length(unique(lengths(data))) != 1) {
    refuse("`", name, "` must be a data frame, or a named list of columns of one length.")
  }
  list2DF(data)
}

encode_column <- function(column, name) {
  if (inherits(column, "integer64")) {
    return(list(bits = array(unclass(column))))
  }
  if (is.numeric(column) || inherits(column, "difftime")) {
    return(array(doubles(column)))
  }
  text <- as.character(column)
  text[is.na(text)] <- ""
  check_text(text, name)
  text
}

# R's NA is a signalling NaN, which NumPy would warn of.
doubles <- function(values) replace(as.double(unclass(values)), is.na(values), NaN)

decode <- function(value) {
  if (!is.list(value)) {
    return(value)
  }
  if (identical(names(value), ".columns")) list2DF(lapply(value$.columns, decode_column)) else lapply(value, decode)
}

decode_column <- function(column) {
  if (column$type == "factor") {
    levels <- as.character(column$levels)
    return(factor(as.vector(column$values), seq_along(levels), levels))
  }
  values <- as.vector(column$values, column$type)
  values[column$missing] <- NA
  values
}
