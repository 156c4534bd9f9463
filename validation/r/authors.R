# Runs the authors' unmodified Simulation.R and notes what it does. Needs r_reference/ to be loaded.

ignore <- function(...) invisible(NULL)

# Their functions, in an environment that stands in for the packages and the progress bar that they expect.
load_scripts <- function(path) {
  stand_ins <- list(
    library = ignore, txtProgressBar = ignore, setTxtProgressBar = ignore, close = ignore, if_else = ifelse,
    try = function(expr, ...) expr, # Their Scenario 1 would hide an error and draw again without limit.
    km = DiceKriging::km, predict = function(...) suppressWarnings(DiceKriging::predict(...)),
    SelectMinED = function(...) mined::SelectMinED(...)
  )
  scripts <- new.env(parent = list2env(stand_ins, parent = globalenv()))
  sys.source(path, scripts)
  scripts
}

# Scenario 2A calls its NULL propensity, and R then finds a function of that name further out, if there is one.
with_outer_propensity <- function(scripts) {
  assign("Propensity_model", function(x) 0, envir = parent.env(scripts))
  scripts
}

# The Franke problem as callbacks of one unit each. The last units drawn stay in `drawn$x`.
franke_callbacks <- function(noise, drawn = new.env()) {
  list(
    Covariate_model = function(n) drawn$x <- matrix(stats::runif(2 * n), n),
    Propensity_model = function(x) 2 * x[1] * x[2] - 2, # Kept bare, since the scripts call it in their inner loop.
    Outcome_model = function(x, a) franke_means(rbind(x))[a + 1] + stats::rnorm(1, sd = noise)
  )
}

# One replication of the function `name`, given those of `case`'s settings that it takes.
call_script <- function(scripts, name, case, population, callbacks) {
  arguments <- c(callbacks, list(
    B = 1, n_train = case$n, n_cand = case$units, n_init = case$warmup, n_batch = case$refit_every,
    X_test = population, target = toupper(case$estimand), c = case$c^2
  ))
  if (case$scenario %in% c("arrivals", "pool")) arguments$Propensity_model <- NULL
  do.call(scripts[[name]], arguments[intersect(names(arguments), names(formals(scripts[[name]])))])
}

# The scores behind a function's latest choice, read from its frame and put on the scale of r_reference/.
read_scores <- function(name, frame) {
  switch(name,
    Simulation1_VR = cbind(frame$Reduc_c, frame$Reduc_t) / frame$n_test,
    Simulation1_ALC = cbind(frame$Reduc_c, frame$Reduc_t)^2,
    Simulation2_VR = frame$Reduc / sum(frame$w)^2,
    Simulation2_ALC = frame$Reduc,
    Simulation3_greedy = frame$Expected_effect,
    Simulation3_UCB = frame$UCB
  )
}

match_rows <- function(rows, table) {
  keys <- function(x) apply(x, 1, function(row) paste(sprintf("%a", row), collapse = " "))
  match(keys(rows), keys(table))
}

# The history of one replication, in the form that r_reference/loops.R returns.
watch_script <- function(path, name, case, population) {
  scripts <- with_outer_propensity(load_scripts(path))
  seen <- new.env()
  seen$looks <- list()
  seen$fits <- 0
  hooks <- parent.env(scripts)

  # The scripts fit the treated arm and then the other, so every second fit opens a new look at the data.
  hooks$km <- function(...) {
    seen$frame <- parent.frame()
    if (seen$fits %% 2 == 0) {
      if (seen$fits > 0) seen$looks[[length(seen$looks)]]$scores <- read_scores(name, seen$frame)
      seen$looks <- append(seen$looks, list(list(size = length(seen$frame$A_train))))
    }
    seen$fits <- seen$fits + 1
    DiceKriging::km(...)
  }
  hooks$predict <- function(object, newdata, ...) {
    prediction <- suppressWarnings(DiceKriging::predict(object, newdata, ...))
    side <- if (identical(object, seen$frame$fit_t)) "treated" else "control"
    seen$looks[[length(seen$looks)]][[side]] <- list(
      model = object, units = match_rows(seen$x, newdata), mean = prediction$mean, variance = prediction$sd^2
    )
    prediction
  }
  hooks$setTxtProgressBar <- function(...) seen$frame <- parent.frame()

  set.seed(case$seed)
  result <- call_script(scripts, name, case, population, franke_callbacks(case$noise, seen))
  rows <- match_rows(seen$frame$X_train, seen$x)
  history <- list(
    rows = rows, arm = seen$frame$A_train, outcome = seen$frame$Y_train,
    steps = lapply(seen$looks, as_step, rows = rows, arrivals = case$scenario == "arrivals")
  )
  history[[if (case$scenario == "targeting") "total_effect" else "estimate"]] <- result
  with_inputs(history, seen$x, population)
}

as_step <- function(look, rows, arrivals) {
  arms <- list(look$control, look$treated)
  step <- list(
    size = look$size, fits = lapply(arms, function(arm) hyperparameters(arm$model)),
    refitted = look$treated$model@covariance@nugget.estim
  )
  if (is.null(look$scores)) {
    return(step)
  }
  step$candidates <- setdiff(which(!is.na(look$treated$units)), rows[seq_len(look$size)])
  at_candidates <- function(field) do.call(cbind, lapply(arms, function(arm) arm[[field]][arm$units[step$candidates]]))
  step$mean <- at_candidates("mean")
  step$variance <- at_candidates("variance")
  step$scores <- if (arrivals) look$scores else as.matrix(look$scores)[step$candidates, , drop = FALSE]
  step
}

script_arguments <- function(path) {
  scripts <- load_scripts(path)
  lapply(mget(ls(scripts, pattern = "^(Simulation|Eval)"), scripts), function(f) names(formals(f)))
}

script_eval <- function(path, estimates, truth) load_scripts(path)$Eval(estimates, truth)

# With given units, whose arm is 1 exactly where the first covariate is the larger, nothing is left to chance.
script_total_effect <- function(path, x) {
  certain <- function(unit) if (unit[1] > unit[2]) 50 else -Inf
  load_scripts(path)$Simulation3_random(1, nrow(x), function(n) x, certain, franke_callbacks(0)$Outcome_model)
}

# One replication with nothing watching.
run_script <- function(path, name, case, population) {
  set.seed(case$seed)
  call_script(with_outer_propensity(load_scripts(path)), name, case, population, franke_callbacks(case$noise))
}
