# R beside Python, for the validation and the R package. `make test` builds it in .renv.
name: ace
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pip
  - qpdf  # R CMD check --as-cran asks for it of any package with a vignette.
  - rpy2
  - r-base=4.5
  - r-codetools
  - r-dicekriging
  - r-dplyr
  - r-generics
  - r-ggplot2
  - r-knitr
  - r-lintr
  - r-reticulate
  - r-survival
  - r-testthat
  - r-tibble
