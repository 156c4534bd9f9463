ids_of <- function(study, batch, pool) {
  tables <- list(
    batch, ace_pending(study), ace_data(study), ace_scores(study), ace_covariates(study), ace_population(study),
    ace_unit_effects(study), ace_policy(study, better = "higher"), as.data.frame(study), augment(study),
    predict(study, type = "response"), predict(study, pool), predict(study, pool, type = "response"), ace_log(study)
  )
  lapply(tables, function(table) table$id[!is.na(table$id)])
}

test_that("every table gives ids as numbers or as text, as they were given, so joins work", {
  skip_if_not_installed("dplyr")
  for (ids in list(1:40, 1:40 * 1e5, 2^40 + 1:40, c(1:39, 2^52), as.character(1:40), sprintf("%03d", 1:40))) {
    pool <- data.frame(id = ids, age = people(40)$age)
    path <- withr::local_tempfile(fileext = ".ace")
    batch <- ace_ask(ace_study("pool", pool, seed = 1, path = path), 20)
    study <- ace_tell(ace_open(path), transform(batch, outcome = sin(1:20))[1:18, ])
    found <- ids_of(study, batch, pool)
    expect_identical(vapply(found, is.character, NA), rep(is.character(ids), length(found)))
    expect_in(unlist(found), ids)
    expect_false(anyNA(dplyr::left_join(batch, pool, "id")$age))
    expect_identical(nrow(merge(batch, pool)), 20L)
  }
})

test_that("arrivals get their own ids back", {
  study <- ace_study("arrivals", covariates = ~age)
  expect_identical(ace_ask(study, people(3)[1:2])$id, 1:3)
  expect_identical(ace_pending(study)$id, 1:3)
})
