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
  expect_setequal(ace_ask(study, 2)$id, c("7", "100000"))
  ace_tell(study, data.frame(id = c(7L, 100000L), outcome = c(1, 2)))
  ace_amend(study, 1e5, 3, "retest")
  expect_identical(with(as.data.frame(study), outcome[order(id)]), c(3, 1))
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
  expect_setequal(ace_ask(study, 2)$id, c("4503599627370497", "4503599627370498"))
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
    expect_identical(found$id, c("1", "2", "4"))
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

test_that("a pandas 3 text column backed by pyarrow is plain text", {
  study <- finished()
  storage <- reticulate::py_eval("lambda study: getattr(study.log()['event'].dtype, 'storage', '')")(study$handle)
  if (Sys.getenv("ACE_REQUIRE_R") == "") skip_if_not(storage == "pyarrow", "needs pandas 3 and pyarrow")
  expect_identical(storage, "pyarrow")
  log <- ace_log(study)
  expect_plain(log)
  expect_identical(log$event[1:3], c("create", "pool", "assign"))
  expect_identical(is.na(log$id[1:3]), c(TRUE, TRUE, FALSE))
  for (frame in list(ace_estimates(study), ace_scores(study), ace_unit_effects(study), ace_population(study))) {
    expect_plain(frame)
    expect_type(frame[[1]], "character")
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
  pool$wait <- as.difftime(c(1, NA, 3), units = "days")
  expect_equal(ace_covariates(ace_study("pool", pool))[4:5], data.frame(scaled = c(-1, 0, 1), wait = c(1, NA, 3)))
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
