# An R function for Python to call. `kind` names its class in plug_ins.py, and `columns` those of its result.
# `before` prepares its first argument, and `after` its result.
callback <- function(f, name, kind = "Function", columns = NULL, before = identity, after = identity) {
  if (!is.function(f) || inherits(f, "python.builtin.object")) {
    return(f)
  }
  force(before)
  call <- switch(kind,
    Random = function(seed, first) with_own_seed(seed, after(f(before(first)))),
    Acquisition = function(seed, note_draw, ...) with_own_seed(seed, f(...), note_draw),
    Kernel = function(squared) unlist(f(squared)),
    Estimator = function(units) estimate_in_order(unlist(f(units))),
    History = function(seed) with_own_seed(seed, after(f())),
    Sampler = function(x, arm, y, seed) {
      predict <- with_own_seed(seed, f(x, arm + 1L, y))
      if (is.function(predict)) callback(predict, name)$as_is$run
    },
    function(first, ...) after(f(before(first), ...))
  )
  run <- function(...) {
    arguments <- lapply(list(...), without_single_dimension)
    finish <- if (kind == "Sampler") identity else function(result) as_numbers(columns_in_order(result, columns))
    without_jumps(tryCatch(finish(do.call(call, arguments)), error = function(error) {
      the$failure <- error
      paste("failed:", conditionMessage(error))
    }))
  }
  recipe(paste0("acecausal.plug_ins:", kind), list(name = name), as_is = list(run = run, fingerprint = fingerprint(f)))
}

# An interrupt, or a caller's tryCatch(warning = ), would jump over Python's frames, which corrupts its stack and skips
# its rollback. So the jump ends here, Python unwinds on an empty text, and python() signals the condition again.
without_jumps <- function(code) {
  on.exit(return(""))
  result <- withCallingHandlers(code, condition = function(condition) the$signalled <- condition)
  on.exit()
  result
}

# What tells one function from another in any session: its code without comments, and the user's own values and
# functions that it refers to. What it assigns with <<- is its state, such as a count of calls, and is left out.
fingerprint <- function(f, seen = list()) {
  code <- gsub("\\s+", " ", paste(deparse(utils::removeSource(f)), collapse = " "))
  if (is.primitive(f) || any(vapply(seen, identical, NA, f))) {
    return(code)
  }
  used <- sort(suppressWarnings(codetools::findGlobals(f)), method = "radix")
  used <- used[!vapply(paste(used, "<<-"), grepl, NA, code, fixed = TRUE)]
  parts <- lapply(used, function(name) {
    value <- own_value(name, environment(f))
    if (is.function(value)) fingerprint(value, c(seen, f)) else if (is_plain(value)) deparse(value)
  })
  paste(c(code, unlist(parts)), collapse = "\n")
}

is_plain <- function(value) {
  !is.null(value) && (is.atomic(value) || (is.list(value) && all(vapply(value, is.atomic, NA))))
}

# NULL for what belongs to R or to a package.
own_value <- function(name, place) {
  while (!isNamespace(place) && !identical(place, emptyenv()) && !identical(place, baseenv())) {
    if (exists(name, place, inherits = FALSE)) {
      return(tryCatch(get(name, place), error = function(error) NULL))
    }
    place <- if (identical(place, globalenv())) emptyenv() else parent.env(place)
  }
}

# The user's own stream of random numbers neither affects the function nor is moved by it.
with_own_seed <- function(seed, code, note_draw = invisible) {
  # reticulate writes out the generator's inner state as it returns, so the restored seed must be read back in.
  withr::defer(sample.int(1, 0))
  withr::local_preserve_seed()
  set.seed(seed, "Mersenne-Twister", "Inversion", "Rejection")
  before <- globalenv()$.Random.seed
  force(code)
  if (!identical(before, globalenv()$.Random.seed)) note_draw()
  code
}

without_single_dimension <- function(value) {
  if (is.function(value)) {
    return(function(...) without_single_dimension(decode(value(...))))
  }
  if (identical(names(value), c(".names", ".read"))) {
    return(read_on_use(value$.names, without_single_dimension(value$.read)))
  }
  if (is.list(value)) value[] <- lapply(value, without_single_dimension)
  if (length(dim(value)) == 1) c(value) else value
}

read_on_use <- function(names, read, parent = emptyenv()) {
  parts <- new.env(parent = parent)
  lapply(names, function(name) delayedAssign(name, read(name), assign.env = parts))
  structure(parts, class = c("ace_posterior", "environment"))
}

# As with a list, the caller's own variables are seen too.
#' @export
with.ace_posterior <- function(data, expr, ...) {
  eval(substitute(expr), read_on_use(names(data), function(name) data[[name]], parent.frame()))
}

# Text tells Python that the function failed.
as_numbers <- function(result) {
  if (is.data.frame(result)) result <- as.matrix(result)
  if (!is.numeric(result) && !is.logical(result)) {
    return(paste0("must return numbers, not a value of class ", class(result[0])[1], "."))
  }
  numbers <- doubles(result)
  if (length(numbers) != 1 || is.matrix(result)) dim(numbers) <- dim(as.array(result))
  numbers
}

# A study records a plug-in by the name under which it was passed.
as_method <- function(method, expression) {
  if (is.list(method) && length(method) == 1 && !is.null(names(method))) {
    return(callback(method[[1]], names(method), "Acquisition"))
  }
  callback(method, if (is.name(expression)) as.character(expression) else "function", "Acquisition")
}

as_methods <- function(methods, expression) {
  if (is.function(methods)) {
    return(list(as_method(methods, expression)))
  }
  written <- is.call(expression) && length(expression) == length(methods) + 1
  lapply(seq_along(methods), function(position) {
    if (isTRUE(nzchar(names(methods)[position])) && is.function(methods[[position]])) {
      return(as_method(as.list(methods[position])))
    }
    own <- if (written) expression[[position + 1]]
    as_method(methods[[position]], if (is.name(own)) own else as.name(paste0("function_", position)))
  })
}

# The arguments that take a name or a function, and the class in plug_ins.py that carries the function.
function_kinds <- c(
  estimator = "Estimator", estimators = "Estimator", metrics = "Metric", estimand = "Function", dropout = "Function",
  drift = "Function"
)

# A function goes by its name in a list, or else by "own".
with_callbacks <- function(arguments) {
  for (name in intersect(names(arguments), names(function_kinds))) {
    value <- arguments[[name]]
    plural <- endsWith(name, "s")
    if (plural && !is.null(value) && !is.list(value)) value <- arguments[[name]] <- c(list(), unname(value))
    if (is.function(value)) arguments[[name]] <- callback(value, "own", function_kinds[[name]])
    if (is.list(value) && !is.object(value) && any(vapply(value, is.function, NA))) {
      labels <- make.unique(sub("^$", "own", paste0(names(value), character(length(value)))), "_")
      listed <- unname(Map(callback, value, labels, function_kinds[[name]]))
      arguments[[name]] <- if (plural) listed else listed[[1]]
    }
  }
  arguments
}

as_kernel <- function(kernel) callback(kernel, "kernel", "Kernel")

has_callback <- function(value) {
  is.list(value) && (is.function(value[["run"]]) || any(vapply(value, has_callback, NA)))
}

# A propensity in R is evaluated as units come in, on the user's own data frame, and is stored as this column.
fitted_propensity <- "fitted_propensity"

is_r_model <- function(propensity) {
  !inherits(propensity, "python.builtin.object") && (is.function(propensity) || is.list(propensity) || isS4(propensity))
}

propensities <- function(model, units, settings) {
  covariates <- if (is.null(settings$covariates)) {
    !tolower(names(units)) %in% tolower(c(c(settings[["id"]], "id")[1], settings$weights, settings$cost))
  } else {
    match(tolower(unlist(settings$covariates)), tolower(names(units)), nomatch = 0)
  }
  chances <- tryCatch(
    if (is.function(model)) model(units[covariates]) else stats::predict(model, units, type = "response"),
    error = function(error) refuse("The propensity model failed: ", conditionMessage(error), parent = error)
  )
  if (!is.numeric(chances) || length(chances) != nrow(units)) {
    refuse("The propensity model must give one number for each of the ", nrow(units), " units.")
  }
  as.vector(chances)
}

# The study holds the model's values and not the model, so another model is known by its values for the first units.
# No judgement is made where the study does not hold what the model was given: other columns, or categories' types.
check_same_propensity <- function(study) {
  stored <- unlist(study_function(study, "first_propensities"))
  if (length(stored) == 0) {
    return()
  }
  units <- ace_covariates(study)[seq_along(stored), ]
  if (anyNA(units) || (is.function(study$propensity) && !all(vapply(units[-1], is.numeric, NA)))) {
    return()
  }
  given <- tryCatch(suppressWarnings(propensities(study$propensity, units, study$settings)), ace_error = function(e) NA)
  if (any(abs(given - stored) > 1e-6, na.rm = TRUE)) {
    refuse("This is not the propensity model that the study was created with: it gives the first units other values.")
  }
}

# Three numbers must be named, since an estimate and the ends of its interval would pass for them.
estimate_in_order <- function(found) {
  wanted <- c("value", "se", "df")[seq_along(found)]
  if (setequal(names(found), wanted)) {
    return(found[wanted])
  }
  if (length(found) != 2) stop("return an estimate and its standard error, or c(value = , se = , df = ).")
  found
}
