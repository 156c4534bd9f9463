library(testthat)
library(acecausal)

test_check("acecausal")
