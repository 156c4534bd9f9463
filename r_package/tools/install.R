# Installs the package from a clone whose symbolic links are plain files, as on Windows, and removes the clone.
install_without_links <- function(root, work) {
  dir.create(clone <- file.path(work, "clone"))
  dir.create(installed <- file.path(work, "library"))
  file.copy(file.path(root, c("ace_py", "pyproject.toml", "r_package", "r_reference")), clone, recursive = TRUE)
  targets <- Sys.readlink(list.files(file.path(root, "r_package/inst/python"), full.names = TRUE))
  links <- list.files(file.path(clone, "r_package/inst/python"), full.names = TRUE)[nzchar(targets)]
  unlink(links, recursive = TRUE)
  Map(cat, targets[nzchar(targets)], file = links)
  places <- shQuote(c(installed, file.path(clone, "r_package")))
  stopifnot(tools::Rcmd(c("INSTALL", "--no-docs", "-l", places)) == 0)
  unlink(clone, recursive = TRUE)
  installed
}
