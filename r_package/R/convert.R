# reticulate would pass NA as True, -2147483648, False or "NA", so no value reaches it without going through here.

encode_arguments <- function(arguments) {
  arguments <- with_callbacks(arguments[!vapply(arguments, is.null, NA)])
  for (name in names(arguments)) arguments[[name]] <- encode(arguments[[name]], name)
  arguments
}

# A single value stays itself. A longer vector becomes a list or, with names, a dictionary; see also by_name().
encode <- function(value, name) {
  if (is.null(value) || inherits(value, "python.builtin.object")) {
    return(value)
  }
  if (inherits(value, "ace_recipe")) {
    return(unclass(value)[names(value)])
  }
  if (inherits(value, c("Date", "POSIXt"))) refuse("`", name, "` cannot be a date or a time.")
  if (!is.null(problem <- unit_problem(value))) refuse("`", name, "` ", problem)
  if (is.list(value)) {
    return(lapply(value, encode, name))
  }
  if (!is.atomic(value)) refuse("`", name, "` cannot be a ", class(value)[1], ".")
  if (inherits(value, "integer64")) refuse("`", name, "` cannot be an integer64. Give it as text, by as.character().")
  if (inherits(value, "haven_labelled")) refuse("`", name, "` cannot be a labelled code. Give its label or its number.")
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

# Such a number means nothing without its unit, which the next table may change: difftime() picks its own.
unit_problem <- function(value) {
  if (inherits(value, "difftime")) {
    'is a difftime, whose unit can differ between tables. Give numbers in one unit: as.numeric(x, units = "days").'
  } else if (inherits(value, c("units", "Duration", "Period", "Interval", "ITime", "times"))) {
    "carries a unit of measure, which can differ between tables. Convert it to one unit, then use as.numeric()."
  }
}

# For an argument that is a list in Python, even if it has one item.
several <- function(values) if (!is.null(values)) as.list(unname(values))

# For an argument that Python matches by name, even if it has one item.
by_name <- function(values, name) {
  if (is.null(names(values))) {
    return(values)
  }
  if (!all(nzchar(names(values))) || anyDuplicated(names(values))) {
    refuse("Give each value of `", name, "` a name of its own, or give none a name.")
  }
  as.list(values)
}

# For an argument that Python matches by position: named values are put in the order of `wanted`.
# A single value is for all, and its name, such as quantile() leaves, counts only if it is one of those.
in_order <- function(values, wanted, name) {
  given <- names(values)
  if (is.null(given) || is.null(wanted) || (length(values) == 1 && !given %in% wanted)) {
    return(unname(values))
  }
  if (length(given) != length(wanted) || !setequal(given, wanted)) {
    refuse("The names of `", name, "` must be ", toString(wanted), ", not ", toString(given), ". Or use unname().")
  }
  unname(values[as.character(wanted)])
}

# Other column names are passed over, since cbind() makes up its own.
columns_in_order <- function(values, wanted) {
  named <- length(wanted) > 1 && identical(sort(colnames(values)), sort(as.character(wanted))) && !anyDuplicated(wanted)
  if (named) values[, as.character(wanted), drop = FALSE] else values
}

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
  if (name == "levels" && is.factor(columns)) columns <- levels(columns)
  if (!inherits(columns, "formula")) {
    return(several(columns))
  }
  if (length(columns) != 2) refuse("`", name, "` must be a one-sided formula, such as ~ age + sex.")
  several(formula_names(columns[[2]], name))
}

# A factor gives the levels that it uses, so the reference is that of lm(). If its values are single and in another
# order, values for each arm that go `by_position` could be meant in either.
as_arms <- function(arms, by_position = FALSE) {
  if (!is.factor(arms) || anyNA(arms)) {
    return(arms)
  }
  if (by_position && !anyDuplicated(arms) && is.unsorted(as.integer(arms))) {
    refuse(
      "`arms` is a factor whose values (", toString(arms), ") and levels are in different orders, so what is given ",
      "for each arm could follow either. Give `arms` as text, the reference first."
    )
  }
  levels(droplevels(arms))
}

is_positional <- function(values) length(values) > 1 && is.null(names(values))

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

# `taken` is given where row numbers stand in for ids, and names the columns that cannot be an id under another name.
as_table <- function(data, name, taken = NULL) {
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
  each <- function(f) Filter(length, lapply(columns, f))
  recipe("acecausal.tables:table", as_is = list(
    names = as.list(names(columns)), columns = unname(lapply(columns, encode_column, name)),
    categorical = as.list(names(columns)[vapply(columns, is.factor, NA)]), source = paste0("`", name, "`"),
    ordered = each(function(column) if (is.ordered(column)) as.list(levels(column))),
    labels = each(value_labels), problems = each(unit_problem), taken = several(taken),
    from_stata = as.list(names(each(function(column) attr(column, "format.stata"))))
  ))
}

# A table that holds outcomes. A Surv column becomes its time, and the column of events that `events` names for it.
as_outcomes <- function(data, name, events) {
  if (is.null(data)) {
    return(NULL)
  }
  if (is.list(data) && any(timed <- vapply(data, inherits, NA, "Surv"))) {
    columns <- as.list(data)
    outcomes <- tolower(names(events))
    # data.frame(id, Surv(time, status)) makes up a name for the outcome.
    if (sum(timed) == 1 && !any(outcomes %in% tolower(names(data)))) names(columns)[timed] <- names(events)[1]
    for (own in names(columns)[timed & tolower(names(columns)) %in% outcomes]) {
      parts <- time_and_event(columns[[own]], own, events)
      columns <- c(columns[!tolower(names(columns)) %in% tolower(names(parts))], parts)
    }
    data <- structure(columns, class = "data.frame", row.names = seq_len(NROW(columns[[1]])))
  }
  as_table(as_frame(data, name), name)
}

time_and_event <- function(times, outcome, events) {
  event <- events[[match(tolower(outcome), tolower(names(events)))]]
  if (!nzchar(event)) refuse("`", outcome, "` is a Surv object, so its type must be \"time-to-event\".")
  if (attr(times, "type") != "right") refuse("`", outcome, "` must be right-censored, as Surv(time, event) is.")
  stats::setNames(list(unclass(times)[, 1], unclass(times)[, 2]), c(outcome, event))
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
  labels <- unique(Filter(length, lapply(data, names)))
  if (any(vapply(labels, function(own) !identical(own, labels[[1]]) && any(own %in% labels[[1]]), NA))) {
    refuse("The columns of `", name, "` have names in different orders, so their rows may be of different units.")
  }
  list2DF(data)
}

# Those of a column that haven read from Stata or SPSS.
value_labels <- function(column) {
  labels <- if (inherits(column, "haven_labelled")) attr(column, "labels", exact = TRUE)
  labels <- labels[!is.na(labels)]
  if (length(labels)) list(codes = as.list(unname(labels)), labels = as.list(names(labels)))
}

# With user_na = TRUE, haven keeps SPSS's codes for missing values among the real ones.
labelled_values <- function(column) {
  values <- as.vector(unclass(column))
  range <- attr(column, "na_range")
  absent <- values %in% attr(column, "na_values")
  if (length(range)) absent <- absent | (!is.na(values) & values >= range[1] & values <= range[2])
  replace(values, absent, NA)
}

encode_column <- function(column, name) {
  if (inherits(column, "integer64")) {
    return(list(bits = array(unclass(column))))
  }
  if (inherits(column, "haven_labelled")) column <- labelled_values(column)
  if (!is.null(unit_problem(column))) column <- as.double(column)
  if (is.numeric(column)) {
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
  if (identical(names(value), c(".warning", "class"))) {
    return(as_note(value$.warning, value$class))
  }
  if (identical(names(value), ".columns")) list2DF(lapply(value$.columns, decode_column)) else lapply(value, decode)
}

decode_column <- function(column) {
  if (column$type == "factor") {
    levels <- as.character(column$levels)
    return(factor(as.vector(column$values), seq_along(levels), levels, ordered = column$ordered))
  }
  values <- as.vector(column$values, column$type)
  values[column$missing] <- NA
  values
}
