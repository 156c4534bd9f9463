test_that("an outcome of NA is missing, and never 1", {
  for (type in c("continuous", "binary")) {
    for (missing in list(NA, NA_real_, NA_integer_, NA_character_, NaN, factor(NA))) {
      study <- ace_study("pool", people(), outcome_type = type)
      expect_message(ace_tell(study, data.frame(id = ace_ask(study)$id, outcome = missing)), "1 left empty")
      expect_identical(as.data.frame(study)$outcome, NA_real_)
    }
  }
  suppressMessages(ace_tell(study, data.frame(id = ace_ask(study, 3)$id, outcome = c(TRUE, NA, FALSE))))
  expect_identical(as.data.frame(study)$outcome, c(NA, 1, NA, 0))
  expect_refusal(ace_amend(study, as.data.frame(study)$id[4], NA, "lost"), "`outcome` has a missing value")
})

test_that("NA in an integer, logical, character or factor column is missing, and the text NA is not", {
  pool <- data.frame(
    id = c("NA", "007", "7"), count = c(3L, NA, 5L), smokes = c(TRUE, NA, FALSE), region = c("NA", NA, "EU"),
    site = factor(c("None", NA, "b"))
  )
  found <- ace_covariates(ace_study("pool", pool))
  expect_plain(found)
  expect_identical(found$id, pool$id)
  expect_identical(found$count, c(3, NA, 5))
  expect_identical(as.character(found$smokes), c("yes", NA, "no"))
  expect_identical(as.character(found$region), pool$region)
  expect_identical(as.character(found$site), c("None", NA, "b"))
  expect_refusal(ace_study("pool", data.frame(id = c(1L, NA), age = 1:2)), "row 2, column 'id': the id is empty")
})

test_that("whole doubles are integers, and fractions are refused", {
  first <- function(seed, n) ace_ask(ace_study("pool", people(), seed = seed), n)
  expect_identical(first(1, 8), first(1L, c(size = 8L)))
  study <- ace_study("pool", data.frame(id = c(7, 100000), age = c(30, 60)))
  expect_setequal(ace_ask(study, 2)$id, c(7L, 100000L))
  ace_tell(study, data.frame(id = c(7L, 100000L), outcome = c(1, 2)))
  ace_amend(study, 1e5, 3, "retest")
  expect_identical(with(as.data.frame(study), outcome[order(id)]), c(1, 3))
  expect_refusal(ace_study("pool", people(), seed = 1.5), "seed must be a whole number")
  expect_refusal(ace_ask(ace_study("pool", people()), 1.5), "n must be a whole number")
  expect_refusal(ace_study("pool", data.frame(id = c(1, 1.5), age = 1:2)), "not an exact whole number")
  expect_refusal(ace_withdraw(study, 1.5), "not an exact whole number")
  expect_identical(ace_study("bandit", arms = c(0, 1e5), better = "higher")$settings$arms, c("0", "100000"))
})

test_that("seeds and ids above 2^31 are exact", {
  expect_identical(ace_study("pool", people(), seed = 2^40 + 1)$seed, 2^40 + 1)
  digits <- "340282366920938463463374607431768211455"
  expect_identical(ace_study("pool", people(), seed = digits)$seed, digits)
  expect_refusal(ace_study("pool", people(), seed = 2^53 + 2), "digits as text")
  expect_identical(ace_simulate("gaussian:0,1", "bandit", "ucb", 30, 2, seed = 2^32 + 5, jobs = 1)$seed, 2^32 + 5)
  study <- ace_study("pool", data.frame(id = 2^52 + 1:2, age = 1:2))
  expect_setequal(ace_ask(study, 2)$id, 2^52 + 1:2)
  expect_identical(ace_status(ace_withdraw(study, 2^52 + 2))$withdrawn, 1L)
  expect_refusal(ace_study("pool", data.frame(id = c(1, 2^53), age = 1:2)), "Give ids as text")
})

test_that("integer64 ids, as data.table reads them, are exact", {
  bytes <- as.raw(c(1, 0, 0, 0, 0, 0, 0, 0x10, 7, rep(0, 7)))
  ids <- structure(readBin(bytes, "double", 2, endian = "little"), class = "integer64")
  study <- ace_study("pool", list2DF(list(id = ids, age = 1:2)))
  expect_identical(ace_covariates(study)$id, c("1152921504606846977", "7"))
  expect_identical(ace_status(ace_withdraw(study, ids))$withdrawn, 2L)
})

test_that("ids name the right people in subsets and tibbles, whatever levels go unused", {
  everyone <- people()
  for (pool in list(everyone[c(1, 2, 4), ], tibble::as_tibble(everyone)[c(1, 2, 4), ])) {
    found <- ace_covariates(ace_study("pool", pool))
    expect_identical(found$id, c(1L, 2L, 4L))
    expect_identical(found$age, pool$age)
    expect_identical(as.character(found$site), as.character(pool$site))
    expect_setequal(levels(found$site), c("south", "east"))
  }
  expect_warning(study <- ace_study("pool", everyone[c(1, 2, 4), -1]), "row names are the ids", class = "ace_warning")
  expect_identical(ace_covariates(study)[1:2], data.frame(id = c("1", "2", "4"), age = everyone$age[c(1, 2, 4)]))
  coded <- data.frame(id = factor(c(30, 10), c(10, 20, 30)), dose = factor(c(5, 1)))
  expect_identical(ace_covariates(ace_study("pool", coded)), data.frame(id = c("30", "10"), dose = factor(c(5, 1))))
})

test_that("row names never stand in for the ids of outcomes", {
  study <- ace_study("pool", people(2))
  ace_ask(study, 2)
  expect_refusal(ace_tell(study, data.frame(outcome = 1:2)[2:1, , drop = FALSE]), "no column 'id'")
})

test_that("text columns are plain text, even those backed by pyarrow", {
  study <- finished()
  if (Sys.getenv("ACE_REQUIRE_R") == "") skip_if_not(reticulate::py_module_available("pyarrow"), "needs pyarrow")
  backed <- python("pandas:DataFrame", list(data = list(site = c("a", "b")), dtype = "string[pyarrow]"))
  expect_identical(backed, data.frame(site = c("a", "b")))
  log <- ace_log(study)
  expect_plain(log)
  expect_identical(log$event[1:3], c("create", "pool", "assign"))
  expect_identical(is.na(log$id[1:3]), c(TRUE, TRUE, FALSE))
  for (frame in list(ace_estimates(study), ace_scores(study), ace_unit_effects(study), ace_population(study))) {
    expect_plain(frame)
    expect_in(typeof(frame[[1]]), c("character", "integer"))
  }
})

test_that("text keeps its characters in any encoding", {
  ids <- c(iconv("Zo\u00eb", "UTF-8", "latin1"), "\u674e")
  study <- ace_study("pool", data.frame(id = ids, age = 1:2), arms = c("plac\u00e9bo", "b"))
  expect_identical(ace_scores(study)$id, enc2utf8(ids))
  expect_named(ace_scores(study), c("id", "plac\u00e9bo", "b"))
  expect_refusal(ace_study("pool", data.frame(id = rawToChar(as.raw(c(0x5a, 0xeb))), age = 1)), "not valid in its")
})

test_that("covariates are names or a one-sided formula", {
  pool <- cbind(people(), `body mass` = sin(1:60))
  used <- function(covariates) names(ace_covariates(ace_study("pool", pool, covariates)))[-1]
  expect_identical(used("age"), "age")
  expect_identical(used(~ age + `body mass`), c("age", "body mass"))
  expect_identical(used(~.), c("age", "site", "body mass"))
  expect_identical(used(~ . - site), c("age", "body mass"))
  expect_refusal(used(~ . - stie), "`stie`, which is not a column")
  expect_refusal(used(y ~ age), "one-sided")
  expect_refusal(used(~ log(age)), "not log\\(age\\)")
  expect_refusal(used(~height), "no column 'height'")
})

test_that("other kinds of column are read rightly, or not at all", {
  pool <- people(3)
  pool$scaled <- scale(pool$age)
  expect_equal(ace_covariates(ace_study("pool", pool))$scaled, c(-1, 0, 1))
  expect_refusal(ace_study("pool", cbind(pool, seen = as.Date("2020-01-01") + 1:3)), "is a date")
  pool$notes <- list(1, 2:3, "a")
  expect_warning(ace_study("pool", pool), "left out: notes", class = "ace_warning")
  expect_refusal(ace_study("pool", "people.csv"), "`pool` must be a data frame")
  expect_refusal(ace_study("pool", people()[0, ]), "no units in `pool`")
})

test_that("a file keeps its ids and categories as typed", {
  path <- withr::local_tempfile(lines = c("id;region;outcome", "007;NA;1,5", "7;EU;"))
  expect_identical(ace_read_table(path), data.frame(id = c("007", "7"), region = c("NA", "EU"), outcome = c(1.5, NA)))
})

test_that("a number with a unit, or a date, is refused wherever it is used, and nowhere else", {
  study <- ace_study("pool", people(), seed = 1)
  batch <- ace_ask(study, 2)
  hours <- as.difftime(c(48, 50), units = "hours")
  expect_refusal(ace_tell(study, transform(batch, outcome = hours)), "'outcome' is a difftime.*units = ")
  expect_refusal(ace_study("pool", data.frame(id = 1:2, wait = hours)), "'wait' is a difftime")
  batch$outcome <- structure(c(48, 50), class = "units")
  expect_refusal(ace_tell(study, batch), "carries a unit of measure")
  for (outcome in list(as.Date("2024-02-13") + 0:1, as.POSIXct("2024-02-13 10:00", "UTC") + 0:1)) {
    batch$outcome <- outcome
    expect_refusal(ace_tell(study, batch), "is a date")
  }
  ace_tell(study, data.frame(id = batch$id, outcome = as.numeric(hours, units = "days"), days = hours))
  expect_refusal(ace_amend(study, batch$id[1], hours[1], "retimed"), "`outcome` is a difftime")
  expect_refusal(ace_amend(study, batch$id[1], as.Date("2024-02-13"), "retimed"), "cannot be a date")
  expect_equal(as.data.frame(study)$outcome, c(2, 50 / 24))
})

test_that("haven's labels are categories, and its user-missing values are missing", {
  labelled <- function(values, ...) structure(values, ..., class = c("haven_labelled_spss", "haven_labelled"))
  pool <- list2DF(list(
    id = 1:4, site = labelled(c(1, 2, 9, 1), labels = c(North = 1, South = 2, Refused = 9), na_values = 9),
    age = labelled(c(30, 97, NA, 50), labels = c(Unknown = 97), na_range = c(97, Inf))
  ))
  study <- ace_study("pool", pool, outcome_type = "binary")
  expect_identical(ace_covariates(study)$site, factor(c("North", "South", NA, "North")))
  expect_identical(ace_covariates(study)$age, c(30, NA, NA, 50))
  outcome <- labelled(c(2, 1, 8), labels = c(Yes = 1, No = 2), na_values = 8)
  expect_message(ace_tell(study, list2DF(list(id = ace_ask(study, 3)$id, outcome = outcome))), "1 left empty")
  expect_identical(as.data.frame(study)$outcome, c(0, 1, NA))
})

test_that("an ordered factor keeps its order", {
  stage <- factor(c("mid", "high", "low"), c("low", "mid", "high"), ordered = TRUE)
  expect_identical(ace_covariates(ace_study("pool", data.frame(id = 1:3, stage = stage)))$stage, stage)
})

test_that("a code for a missing value is refused until it is declared or confirmed", {
  pool <- people()
  pool$age[1:3] <- 999
  expect_refusal(ace_study("pool", pool), "row 1, column 'age'")
  expect_identical(ace_covariates(ace_study("pool", pool, missing = 999))$age[3:4], c(NA, 48))
  expect_identical(ace_covariates(ace_study("pool", pool, real = 999))$age[3:4], c(999, 48))
  study <- ace_study("pool", people(), seed = 1)
  batch <- transform(ace_ask(study, 20), outcome = c(-999, 50 + sin(1:19)))
  expect_refusal(ace_tell(study, batch), "row 1, column 'outcome'")
  expect_identical(as.data.frame(ace_tell(study, batch, real = -999))$outcome[1], -999)
  clinic <- ace_study("arrivals", covariates = ~age)
  expect_refusal(ace_ask(clinic, pool[1:30, ]), "row 1, column 'age'")
  expect_identical(nrow(ace_ask(clinic, pool[1:30, ], real = 999)), 30L)
})

test_that("row numbers are not the ids of arrivals to a stored study, nor of units with an id under another name", {
  study <- ace_study("arrivals", covariates = ~age, path = withr::local_tempfile(fileext = ".ace"))
  for (arrivals in list(people(2)[-1], people(4)[c(2, 4), -1])) expect_refusal(ace_ask(study, arrivals), "need ids")
  named <- data.frame(age = c(30, 40), row.names = c("ann", "bob"))
  expect_warning(batch <- ace_ask(study, named), "row names are the ids")
  expect_identical(batch$id, c("ann", "bob"))
  pool <- data.frame(subject = c(87, 111, 48, 9), age = c(30, 40, 50, 60))
  for (units in list(pool, pool[4:1, ])) expect_refusal(suppressWarnings(ace_study("pool", units)), 'id = "subject"')
})

test_that("named values are matched by name", {
  pool <- data.frame(id = 1:20, age = 20 + (1:20 * 7) %% 50, dose = sin(1:20))
  scores <- function(lengthscales, covariates = ~ age + dose) {
    known <- list(mean = 0, variance = 1, lengthscales = lengthscales, noise = 0.1)
    ace_scores(ace_study("pool", pool, covariates, 1, model = ace_separate_gp(control = known, treatment = known)))
  }
  expect_equal(scores(c(dose = 1, age = 20)), scores(c(20, 1)))
  expect_false(isTRUE(all.equal(scores(c(20, 1)), scores(c(1, 20)))))
  expect_equal(scores(c(age = 20), ~age), scores(20, ~age))
  expect_refusal(scores(c(dose = 1), ~age), "dose")
  expect_refusal(scores(c(dose = 1, 20)), "a name of its own")
  expect_identical(ace_gaussian_arms(c(a = 0, b = 1), c(b = 5, a = 1)), ace_gaussian_arms(c(a = 0, b = 1), c(1, 5)))
  expect_identical(ace_bernoulli_arms(c(b = 0.9, a = 0.1), c("a", "b")), ace_bernoulli_arms(c(a = 0.1, b = 0.9)))
  expect_refusal(ace_gaussian_arms(c(a = 0, b = 1), c(b = 5, c = 1)), "names of `sd` must be a, b")
  expect_refusal(ace_joint_gp(medians = stats::setNames(rep(1, 7), letters[1:7])), "by position")
  expect_refusal(ace_study("pool", list(id = c(p = "p", q = "q"), age = c(q = 30, p = 40))), "different orders")
})

test_that("a problem's arms and covariates are matched by name", {
  problem <- ace_problem(
    function(n) cbind(age = runif(n), dose = runif(n)), function(x) cbind(treatment = x[, 1], control = 0),
    noise = c(treatment = 2, control = 0.1), population = data.frame(dose = 0.9, age = c(0.1, 0.3)), pool_size = 30
  )
  expect_identical(problem$arguments$noise, list(0.1, 2))
  found <- ace_simulate(problem, "pool", "random", n = 12, replications = 2, estimators = "model", seed = 1, jobs = 1)
  expect_equal(ace_replications(found)$truth, c(0.2, 0.2))
})

test_that("reticulate alone gets plain text columns from ace_py", {
  ace_study("arrivals")
  ace <- reticulate::import("ace_py")
  study <- ace$Study(ace$Design("pool"), pool = people(), seed = 1L)
  batch <- study$ask(3L)
  for (column in list(batch$arm, study$log()$event)) expect_type(column, "character")
})

test_that("a Stata file's labels become a factor", {
  path <- withr::local_tempfile(fileext = ".dta")
  frame <- data.frame(id = c("007", "7"), site = factor(c("South", "North")), age = c(30, NA))
  ace_study("arrivals")
  reticulate::r_to_py(frame)$to_stata(path, write_index = FALSE)
  expect_identical(ace_read_table(path), frame)
})

test_that("a factor of arms gives the levels that it uses, in their order", {
  arms <- factor(c("drug", "placebo"), c("placebo", "unused", "drug"))
  expect_identical(ace_study("arrivals", arms = arms)$settings$arms, c("placebo", "drug"))
  expect_identical(ace_study("arrivals", arms = rep(arms, 3), ratio = 1:2)$settings$arms, c("placebo", "drug"))
  expect_equal(ace_study("arrivals", arms = arms, ratio = c(drug = 2, placebo = 1))$settings$ratio, 1:2)
  expect_refusal(ace_study("arrivals", arms = arms, ratio = 1:2), "could follow either")
  expect_refusal(ace_problem(runif, cbind, arms = arms), "could follow either")
})

test_that("a plan matches the shares of a table() to the levels by name", {
  plan <- ace_plan(people(),
    effect = 0.1, rate = prop.table(table(c("none", "none", "none", "mild"))), outcome_type = "ordinal",
    levels = c("none", "mild", "severe"), method = "random", n = c(20, 21), replications = 2, jobs = 1
  )
  expect_match(ace_details(plan)$supposition, "shares of 0.75, 0.25, 0,")
})
