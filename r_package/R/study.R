#' Start or open a study
#'
#' A study chooses units or assigns their arms with [ace_ask()], learns their outcomes from [ace_tell()], and gives
#' its answer with [ace_estimate()]. It changes in place, like a connection: a copy of the variable is the same study.
#' It survives [saveRDS()]. With a `path` it lives in that file, which the command line and Python can share.
#'
#' | `scenario` | Unit | Arm | Aim |
#' |---|---|---|---|
#' | `"arrivals"` | arrives | is assigned | estimate the effect |
#' | `"pool"` | is chosen | is assigned | estimate the effect |
#' | `"paired"` | is chosen | every arm is run | estimate the mean difference over the pool |
#' | `"observed"` | is chosen | is observed | estimate the effect |
#' | `"targeting"` | is chosen | is observed | the largest total effect |
#' | `"bandit"` | arrives | is assigned | the least regret |
#'
#' @param scenario One of those in the table below.
#' @param pool A data frame or a matrix of the units to choose from. Factors, text, logicals and `NA` need no
#'   preparation. In a matrix with neither ids nor row names, a unit's id is its row's number.
#' @param covariates Column names, or a formula such as `~ age + sex` or `~ . - site`. By default, all other columns.
#' @param seed A whole number, or its digits as text, which makes every draw repeat. Whoever knows it can foresee the
#'   arms. Without one, a study with a `path` takes each draw from the operating system, so that nobody can; a study in
#'   memory takes a seed from R's generator, so [set.seed()] makes it repeat.
#' @param path A file to hold the study. It is never overwritten. By default the study is in memory.
#' @param population A data frame of the units that the effect is about. By default, the pool or the arrivals.
#' @param method The name of a method, such as `"ace"`, `"random"` or `"thompson"`, or a function: see [ace_plug_ins].
#' @param model `"joint"` (the default), `"paper"`, `"linear"` (for bandits), [ace_joint_gp()] or [ace_separate_gp()].
#' @param propensity The chance of the second arm: a column's name, a fitted model such as a [glm()], or a function
#'   of a data frame of covariates. By default it is estimated.
#' @param id The column of ids. Without one, row names serve, but arrivals to a study with a `path` need ids or
#'   row names that are text. Ids that are numbers come back as numbers, and any others as text.
#' @param contrasts Comparisons such as `"b - a"`, or a named list of named coefficients. By default, each arm
#'   against the first.
#' @param estimand `"ate"` by default; one that weights units by their propensity, such as `"atte"` or `"ato"`; or a
#'   function that turns propensities into weights.
#' @param secondary Further outcomes, which are analysed and steer nothing, such as `c(pain = "ordinal")` or
#'   `list(death = list(type = "time-to-event", horizon = 365))`.
#' @param categorical Covariates that hold categories although they look like numbers. Factors always do.
#' @param real Numbers that look like codes for a missing value but are true values in this call's data. A code that is
#'   far from the rest of its column is refused until it is declared in `missing` or confirmed here.
#' @inheritParams ace_settings
#' @return A study, of class `ace_study`.
#' @seealso [summary.ace_study()] for `summary`, `coef`, `predict` and the like.
#' @examples
#' people <- data.frame(id = 1:60, age = 20 + (1:60 * 7) %% 50, sex = factor(c("f", "m")))
#' path <- tempfile(fileext = ".ace")
#' study <- ace_study("pool", pool = people, covariates = ~ age + sex, seed = 1, path = path)
#' ace_ask(study, 3)
#' ace_open(path)
#' @export
ace_study <- function(scenario, pool = NULL, covariates = NULL, seed = NULL, path = NULL, population = NULL,
                      categorical = NULL, real = NULL) {
  if (is.data.frame(scenario)) refuse('Give the scenario first, or by name: people |> ace_study(scenario = "pool").')
  settings <- c(list(scenario = scenario), mget(names(setting_shapes)))
  if (is.matrix(pool) && is.null(settings[["id"]])) pool <- numbered_rows(pool)
  method <- as_method(settings$method, substitute(method))
  study <- new_study(method, settings$propensity, settings$model, settings$estimand)
  settings["method"] <- list(study$plug_ins$method)
  if (!is.null(study$propensity)) settings$propensity <- fitted_propensity
  study$settings <- as_settings(settings, if (is.null(pool)) population else pool)
  attach_python(study, "create", list(
    settings = study$settings, pool = as_units(study, pool, "pool"),
    population = as_units(study, population, "population"), path = as_path(path),
    seed = if (is.null(path) || !is.null(seed)) as_seed(seed),
    categorical = as_names(categorical, "categorical"), real = several(real)
  ))
}

# Each setting is an argument, after `population`.
formals(ace_study) <- append(formals(ace_study), lapply(setting_shapes[-1], function(shape) NULL), after = 6)

#' @rdname ace_study
#' @export
ace_open <- function(path, method = NULL, propensity = NULL, model = NULL, estimand = NULL) {
  study <- new_study(as_method(method, substitute(method)), propensity, model, estimand)
  restore(study, list(path = as_path(as.character(path))))
}

#' Copy a study
#'
#' `ace_at()` gives a copy in memory of the study as it stood after an entry of its log. `ace_dump()` gives the whole
#' study as text, seed included, and `ace_load()` makes a study in memory from that text.
#'
#' @param study A study.
#' @param entry An entry's number in [ace_log()].
#' @param text What `ace_dump()` gave.
#' @param method,propensity,model,estimand The study's plug-ins, if it has any.
#' @return A study, or for `ace_dump()` one piece of text.
#' @examples
#' study <- ace_study("bandit", better = "higher")
#' ace_ask(study, 2)
#' ace_log(ace_at(study, 3))$event
#' ace_load(ace_dump(study))
#' @export
ace_at <- function(study, entry) {
  arguments <- list(study = handle(study), entry = entry)
  attach_python(list2env(mget(c("plug_ins", "propensity"), study), new_study()), "at", arguments)
}

#' @rdname ace_at
#' @export
ace_dump <- function(study) study_method(study, "dump")

#' @rdname ace_at
#' @export
ace_load <- function(text, method = NULL, propensity = NULL, model = NULL, estimand = NULL) {
  restore(new_study(as_method(method, substitute(method)), propensity, model, estimand), list(text = text))
}

# Ids that are the rows' numbers come back as numbers, so that `pool[id, ]` finds a unit.
numbered_rows <- function(pool) {
  is_named <- !is.null(rownames(pool)) || "id" %in% tolower(trimws(colnames(pool)))
  if (is_named) pool else cbind(id = seq_len(nrow(pool)), as.data.frame(pool))
}

as_settings <- function(settings, data = NULL) {
  if (sum(nzchar(names(settings))) < length(settings)) refuse("Each setting of the design needs its name.")
  settings$arms <- as_arms(settings[["arms"]], is_positional(settings[["ratio"]]))
  jobs <- c("id", "weights", "cost", "propensity", "outcome", "event", "exposure", "cluster")
  taken <- c(unlist(Filter(is.character, settings[jobs])), names(settings[["secondary"]]), "arm", "outcome")
  settings["covariates"] <- list(expand_dot(settings[["covariates"]], data, taken))
  for (name in setdiff(intersect(names(settings), names(setting_shapes)), "contrasts")) {
    settings[name] <- list(as_setting(settings[[name]], name))
  }
  with_callbacks(settings[!vapply(settings, is.null, NA)])
}

# R has no single values, so the setting's declared shape says whether Python wants a list.
as_setting <- function(value, name) {
  switch(setting_shapes[[name]],
    names = as_names(value, name),
    list = if (name %in% c("ratio", "missing") && !is.null(names(value))) by_name(value, name) else several(value),
    pairs = if (name == "allowed" && is.list(value)) lapply(value, as_allowed) else by_name(value, name),
    value
  )
}

# Two numbers are a range. Anything else lists the values.
as_allowed <- function(values) {
  is_range <- is.numeric(values) && length(values) == 2
  if (is_range) list(least = values[[1]], most = values[[2]]) else as.list(as.character(values))
}

new_study <- function(method = NULL, propensity = NULL, model = NULL, estimand = NULL) {
  study <- structure(new.env(parent = emptyenv()), class = "ace_study")
  study$propensity <- if (is_r_model(propensity)) propensity
  study$plug_ins <- list(method = method, propensity = if (is.null(study$propensity)) propensity, model = model)
  study$plug_ins$estimand <- with_callbacks(list(estimand = estimand))$estimand
  study
}

restore <- function(study, source) {
  attach_python(study, "restore", c(source, study$plug_ins))
  if (!is.null(study$propensity) && !identical(study$settings$propensity, fitted_propensity)) {
    refuse("This study was not designed with a propensity model in R, so `propensity` cannot be given.")
  }
  if (!is.null(study$propensity)) check_same_propensity(study)
  study
}

attach_python <- function(study, how, arguments) {
  python(paste0("acecausal.studies:", how), arguments, function(found) {
    if (!is.null(study$fingerprint) && study$fingerprint != found$fingerprint) {
      refuse(found$path, " now holds another study than the one that was saved. Open it with ace_open().")
    }
    study$journal <- new.env(parent = emptyenv())
    copy_journal(study, found$copy)
    study$plug_ins <- study$plug_ins[unlist(found$named_only)]
    list2env(found[c("handle", "path", "settings", "seed", "fingerprint", "events")], study)
  })
}

# A study that was read by readRDS() has lost its Python half, which is rebuilt from the file or the journal.
handle <- function(study) {
  if (!inherits(study, "ace_study")) refuse("`study` must come from ace_study() or ace_open().")
  if (reticulate::py_is_null_xptr(study$handle)) {
    lost <- function(value) inherits(value, "python.builtin.object") && reticulate::py_is_null_xptr(value)
    study$plug_ins <- Filter(Negate(lost), study$plug_ins)
    restore(study, list(path = study$path, text = paste(mget(ls(study$journal), study$journal), collapse = "")))
  }
  study$handle
}

study_function <- function(study, name, ...) {
  python(paste0("acecausal.studies:", name), list(study = handle(study), ...))
}

study_method <- function(study, name, ...) study_function(study, "call", method = name, ...)

change <- function(study, method, ...) {
  arguments <- list(study = handle(study), method = method, since = study$entries, ...)
  python("acecausal.studies:change", arguments, function(reply) {
    copy_journal(study, reply$copy)
    study$settings$arms <- reply$arms
    reply$result
  })
}

# Each piece is filed under its place in the journal, so one that an interrupt left uncounted is simply replaced.
copy_journal <- function(study, copy) {
  if (!is.null(copy)) {
    assign(sprintf("%010d", copy$since), copy$text, study$journal)
    study$entries <- copy$entries
  }
}

# Row names stand in for absent ids, so that the ids from pool[c(1, 2, 4), ] are 1, 2 and 4. Such numbers start
# again in each new table, so they will not do where ids must be `lasting`.
as_units <- function(study, units, name, propensity = study$propensity, lasting = FALSE) {
  if (is.null(units)) {
    return(NULL)
  }
  units <- as_frame(units, name)
  if (!is.null(propensity)) units[[fitted_propensity]] <- propensities(propensity, units, study$settings)
  numbered <- !is.character(attr(units, "row.names"))
  has_ids <- !all(study$settings[["id"]] == "id") || "id" %in% tolower(trimws(names(units)))
  if (has_ids || .row_names_info(units) <= 0 || (numbered && lasting)) {
    return(as_table(units, name))
  }
  notify("There is no id column in `", name, "`, so its row names are the ids.")
  units[["id"]] <- row.names(units)
  taken <- study$settings[c("covariates", "weights", "cost", "propensity", "strata", "cluster")]
  as_table(units, name, if (numbered) c("id", Filter(is.character, unlist(taken))))
}
