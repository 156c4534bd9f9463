# Makes one run of ace_execute() in a session of its own. The arguments are the saved function and the run.
local({
  files <- commandArgs(trailingOnly = TRUE)
  job <- readRDS(files[1])
  .libPaths(job$libraries)
  for (package in job$packages) suppressPackageStartupMessages(library(package, character.only = TRUE))
  list2env(job$globals, globalenv())
  reply <- job$answer(job$f, readLines(files[2], warn = FALSE))
  writeLines(c("", enc2utf8(reply)), useBytes = TRUE)
})
